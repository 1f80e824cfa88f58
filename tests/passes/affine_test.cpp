#include "passes/simplified.h"

namespace kiln::testing {
namespace {

using enum Fn;

// Applies each function in turn, with its constant if it has one.
struct Step {
  Fn fn;
  std::optional<double> constant;
};

Value chain(Model& m, Value x, const std::vector<Step>& steps) {
  for (const auto& [fn, constant] : steps) {
    x = constant ? with(m, fn, x, *constant) : m.pointwise(fn, {x});
  }
  return x;
}

std::string of_chain(const std::vector<Step>& steps, DType dtype = DType::F32) {
  return simplified({"n", 3}, [&](Model& m, Value x) { return chain(m, x, steps); }, dtype);
}

double chain_at(double x, const std::vector<Step>& steps) {
  return simplified_at({x}, [&](Model& m, Value input) { return chain(m, input, steps); });
}

TEST(Affine, MultipliesByAnExactInverse) {
  EXPECT_EQ(of_chain({{Div, 8}, {Floor}}), "mul floor");
  EXPECT_EQ(of_chain({{Div, 0}}), "div");
  EXPECT_EQ(of_chain({{Div, 0x1p-140}}), "div");
  EXPECT_EQ(of_chain({{Div, 8}}, DType::I32), "div");
}

TEST(Affine, MultipliesByARoundedInverseOnlyForSmoothFunctions) {
  EXPECT_EQ(of_chain({{Div, 1.4142}, {Erf}}), "mul erf");
  EXPECT_EQ(of_chain({{Div, 3}}), "div");
  EXPECT_EQ(of_chain({{Div, 3}, {Floor}}), "div floor");
  EXPECT_EQ(of_chain({{Div, 3}, {Less, 1}}), "div less");
  EXPECT_EQ(of_chain({{Div, kInf}, {Erf}}), "div erf");
}

TEST(Affine, KeepsGuards) {
  EXPECT_EQ(chain_at(-1, {{Add, 1}, {Add, 1e-8}}), 1e-8F);
  EXPECT_EQ(chain_at(-1, {{Add, 1}, {Div, 2}, {Add, 1e-8}}), 1e-8F);
  EXPECT_EQ(chain_at(1000.1, {{Sub, 1000.1}, {Mul, 3000.3}, {Add, 0.01}}), 0.01F);
}

TEST(Affine, KeepsExactZeros) {
  EXPECT_EQ(chain_at(3, {{Mul, 3}, {Sub, 9}, {Mul, 0.1}}), 0);
  EXPECT_EQ(chain_at(1e-9, {{Add, 1}, {Sub, 1}}), 0);
  EXPECT_EQ(chain_at(0.25, {{Add, 12582912}, {Sub, 12582912}}), 0);
}

TEST(Affine, KeepsOverflowAndUnderflow) {
  EXPECT_EQ(chain_at(3e38, {{Mul, 4}, {Div, 4}}), kInf);
  EXPECT_EQ(chain_at(1e-37, {{Mul, 0x1p-32}, {Mul, 0x1p12}}), 0);
  EXPECT_EQ(chain_at(0x1p100, {{Mul, 0x1p-100}, {Mul, 0x1p-100}}), 0x1p-100);
  EXPECT_EQ(chain_at(0x1p127, {{Sub, 0x1p127}, {Mul, 4}, {Add, 1}}), 1);
}

TEST(Affine, MergesScalesThatPullOneWay) {
  EXPECT_EQ(of_chain({{Mul, 3}, {Mul, -5}}), "mul");
  EXPECT_EQ(of_chain({{Mul, 0.3}, {Div, 4}}), "mul");
  EXPECT_EQ(of_chain({{Mul, 3}, {Mul, 0.1}}), "mul mul");
  EXPECT_EQ(of_chain({{Mul, 0.3}, {Mul, 0.1}, {Max, 0}, {Floor}}), "mul mul max floor");
  EXPECT_EQ(of_chain({{Mul, 3}, {Mul, 5}}, DType::F16), "mul mul");
}

TEST(Affine, KeepsASharedIntermediate) {
  EXPECT_EQ(simplified([](Model& m) {
              const Value product = with(m, Mul, m.input({6}), 3);
              return Values{product, with(m, Mul, product, 5)};
            }),
            "mul mul");
}

TEST(Affine, MergesVectorsUnlessTheyWouldMakeAMatrix) {
  const auto product = [](const Sizes& first, const Sizes& second) {
    return simplified({4, 3}, [&](Model& m, Value x) {
      const Value partial = m.pointwise(Mul, {x, m.weights(first)});
      return m.pointwise(Mul, {partial, m.weights(second)});
    });
  };
  EXPECT_EQ(product({1, 3}, {1, 3}), "mul");
  EXPECT_EQ(product({1, 3}, {4, 1}), "mul mul");
}

}  // namespace
}  // namespace kiln::testing
