#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

using InputSizes = std::vector<InputSize>;

// Whether that kernel does the work, and no other.
bool takes_matvec(const Recipe& recipe, const SymbolValues& sizes = {}) {
  Profile steps = Compiled(recipe).profile(sizes);
  std::erase_if(steps, [](const StepProfile& step) {
    return !has(step.kernel, "matmul") || step.flops == 0;
  });
  EXPECT_EQ(steps.size(), 1);
  return steps.at(0).kernel.ends_with("[matvec]");
}

// With an epilogue that reads along both axes of the result.
Recipe product(const InputSizes& left, const InputSizes& right, const Axes& right_order = {},
               DType dtype = DType::F32) {
  return [=](Model& m) {
    const Value x = m.input(left, dtype);
    const Value w = m.input(right, dtype);
    const Value y = m.matmul(x, right_order.empty() ? w : m.transpose(w, right_order));
    const Value column = m.slice(x, x.rank() - 1, 0, 1);
    return Values{m.pointwise(
        Fn::Add, {m.pointwise(Fn::Mul, {y, column}), m.cast(m.iota(y.shape().back()), dtype)})};
  };
}

TEST(Matvec, MatchesRefInEveryForm) {
  for (const Recipe& recipe :
       {product({1, 37}, {37, 1100}), product({2, 3, 2, 5}, {2, 3, 5, 21}),
        product({2, 50}, {83, 50}, {1, 0}), product({83, 50}, {50, 1}),
        product({3, 19, 32}, {32, 2}), product({5, 1, 40}, {5, 40, 1}),
        product({1, 21, 40}, {3, 40, 1}), product({2, 1, 9}, {1, 9, 33}),
        product({1, 37}, {37, 20}, {}, DType::F64), product({21, 37}, {37, 1}, {}, DType::I32)}) {
    EXPECT_TRUE(takes_matvec(recipe));
    expect_like_ref(recipe);
  }
}

TEST(Matvec, ReadsATransposedOrConstantLeftOperand) {
  expect_like_ref([](Model& m) {
    const Value x = m.input({35, 1});
    return Values{m.matmul(m.transpose(m.input({35, 70}), {1, 0}), x),
                  m.matmul(m.weights({70, 35}), x)};
  });
}

TEST(Matvec, TakesOnlyTheRunsWithFewVectors) {
  const std::vector<SymbolValues> sizes = {
      {{"n", 1}, {"k", 3}}, {{"n", 4}, {"k", 1}}, {{"n", 5}, {"k", 33}}, {{"n", 2}, {"k", 70}}};
  for (const Recipe& recipe : {product({"n", "k"}, {"k", 45}), product({45, "k"}, {"k", "n"}),
                               product({"n", 20}, {"k", 20}, {1, 0})}) {
    expect_like_ref(recipe, sizes);
    EXPECT_TRUE(takes_matvec(recipe, sizes[0]));
    EXPECT_FALSE(takes_matvec(recipe, sizes[2]));
  }
}

TEST(Matvec, LeavesPackedWeightsAndSharedMatricesToTiles) {
  EXPECT_FALSE(takes_matvec(
      [](Model& m) { return Values{m.matmul(m.input({1, 64}), m.weights({64, 64}))}; }));
  EXPECT_FALSE(takes_matvec(product({8, 1, 64}, {1, 64, 64})));
}

}  // namespace
}  // namespace kiln::testing
