#include "ops/matmul.h"

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

using enum DType;

TEST(MatMul, Multiplies) {
  EXPECT_TRUE(
      same(run(MatMul{}, {counting({2, 3}), counting({3, 2})}), f32({2, 2}, {10, 13, 28, 40})));
  EXPECT_TRUE(same(run(MatMul{}, {counting({2, 0}), counting({0, 1})}), f32({2, 1}, {0, 0})));
  EXPECT_TRUE(same(run(MatMul{}, {counting({0, 2}), counting({2, 1})}), counting({0, 1})));
}

TEST(MatMul, BroadcastsBatchAxes) {
  EXPECT_TRUE(same(run(MatMul{}, {counting({2, 1, 1, 2}), counting({1, 3, 2, 1})}),
                   f32({2, 3, 1, 1}, {1, 3, 5, 3, 13, 23})));
}

TEST(MatMul, CoversSeveralPanels) {
  const auto y = run(MatMul{}, {f32({2, 2}, {1, 0, -1, 1}), counting({2, 150})}).integers();
  for (int i = 0; i < 300; ++i) ASSERT_EQ(y[i], std::min(i, 150));
}

TEST(MatMul, IntegersAreExact) {
  const int64_t big = (int64_t{1} << 60) + 1;
  EXPECT_EQ(run(MatMul{},
                {integers(I64, {big, 1}).reshaped({1, 2}), integers(I64, {-3, 1}).reshaped({2, 1})})
                .integers()[0],
            1 - 3 * big);
}

TEST(MatMul, RejectsOperandsThatDoNotFit) {
  EXPECT_TRUE(rejects(MatMul{}, {{F32, {2}}, {F32, {2}}}, "2 or more"));
  EXPECT_TRUE(rejects(MatMul{}, {{F32, {2, 1, 1}}, {F32, {3, 1, 1}}}, "do not broadcast"));
  EXPECT_TRUE(fails_with("inner sizes differ", [] {
    run(MatMul{}, {{F32, {1, symbol(0)}}, {F32, {2, 1}}}, {counting({1, 3}), counting({2, 1})},
        {3});
  }));
}

}  // namespace
}  // namespace kiln::evaluation
