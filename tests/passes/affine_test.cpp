#include "passes/simplified.h"

namespace kiln::testing {
namespace {

using enum Fn;

// Applies each function in turn, with its constant if it has one.
struct Step {
  Fn fn;
  std::optional<double> constant;
};

std::string of_chain(const std::vector<Step>& steps, DType dtype = DType::F32) {
  const auto chain = [&](Model& m, Value x) {
    for (const auto& [fn, constant] : steps) {
      x = constant ? with(m, fn, x, *constant) : m.pointwise(fn, {x});
    }
    return x;
  };
  return simplified({"n", 3}, chain, dtype);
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

TEST(Affine, MergesChains) {
  EXPECT_EQ(of_chain({{Add, 1}, {Sub, 3}, {Add, 0.25}}), "add");
  EXPECT_EQ(of_chain({{Mul, 3}, {Mul, -5}}), "mul");
  EXPECT_EQ(of_chain({{Add, 2}, {Mul, 3}, {Add, 4}}), "mul add");
  EXPECT_EQ(of_chain({{Mul, 2}, {Add, 3}, {Mul, 4}, {Sub, 5}}), "mul add");
  EXPECT_EQ(of_chain({{Add, 2}, {Mul, 0}, {Add, 4}}), "mul add");
  EXPECT_EQ(of_chain({{Mul, 4}, {Div, 4}}), "");
}

TEST(Affine, KeepsChainsWhoseRoundingShows) {
  EXPECT_EQ(of_chain({{Add, 12582912}, {Add, -12582912}}), "add add");
  EXPECT_EQ(of_chain({{Mul, 1e-30}, {Mul, 1e-30}}), "mul mul");
  EXPECT_EQ(of_chain({{Add, kInf}, {Add, 1}}), "add add");
  EXPECT_EQ(of_chain({{Add, 0.5}, {Mul, 0.3}, {Add, -0.5}, {Max, 0}, {Floor}}),
            "add mul add max floor");
  EXPECT_EQ(of_chain({{Add, 1}, {Add, 3}}, DType::F16), "add add");
  EXPECT_EQ(of_chain({{Add, 100}, {Mul, 3}, {Add, 100}}, DType::I8), "add mul add");
}

TEST(Affine, KeepsASharedIntermediate) {
  EXPECT_EQ(simplified([](Model& m) {
              const Value sum = with(m, Add, m.input({6}), 1);
              return Values{sum, with(m, Add, sum, 2)};
            }),
            "add add");
}

TEST(Affine, MergesVectorsUnlessTheyWouldMakeAMatrix) {
  const auto sum = [](const Sizes& first, const Sizes& second) {
    return simplified({4, 3}, [&](Model& m, Value x) {
      const Value partial = m.pointwise(Add, {x, m.weights(first)});
      return m.pointwise(Add, {partial, m.weights(second)});
    });
  };
  EXPECT_EQ(sum({1, 3}, {1, 3}), "add");
  EXPECT_EQ(sum({1, 3}, {4, 1}), "add add");
}

}  // namespace
}  // namespace kiln::testing
