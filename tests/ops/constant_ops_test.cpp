#include "ops/constant_ops.h"
#include "ir/deferred.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/reduce.h"
#include "support/tensors.h"

namespace kiln::testing {
namespace {

const Tensor kWeights = random_tensor(DType::F32, {70, 60, 65}, 1);

void expect_deferred_like_evaluated(const Op& op, const Tensors& inputs) {
  const Tensor expected = evaluated(op, inputs);
  const Tensor result = folded(op, inputs);
  ASSERT_TRUE(result.is_deferred());
  for (int axis = 0; axis < result.rank(); ++axis) {
    EXPECT_TRUE(
        same_bits(read_part(unloaded(result), {axis, 3, 5}), read_part(expected, {axis, 3, 5})));
  }
  EXPECT_TRUE(same_bits(result, expected));
}

TEST(Folded, GivesEachPartOfALargeResult) {
  const Tensor transposed = folded(Transpose{{2, 0, 1}}, {kWeights});
  expect_deferred_like_evaluated(Transpose{{1, 2, 0}}, {kWeights});
  expect_deferred_like_evaluated(Cast{DType::F16}, {unloaded(transposed)});
  expect_deferred_like_evaluated(Pointwise{Fn::Mul},
                                 {unloaded(transposed), random_tensor(DType::F32, {1, 70, 1}, 2)});
  expect_deferred_like_evaluated(Slice{{64, 9, 2}, {-2, 1, 1}, {20, 30, 50}},
                                 {unloaded(transposed)});
  expect_deferred_like_evaluated(Concat{1}, {kWeights, kWeights});
}

TEST(Folded, EvaluatesWhatIsSmallOrMayFail) {
  EXPECT_FALSE(folded(Cast{DType::F16}, {random_tensor(DType::F32, {100, 100}, 1)}).is_deferred());
  EXPECT_FALSE(folded(Slice{{0, 0, 0}, {1, 1, 1}, {1, 2, 3}}, {kWeights}).is_deferred());
  EXPECT_FALSE(folded(Reduce{Reduction::Sum, {1}}, {kWeights}).is_deferred());
}

TEST(Folded, TakesLinearTimeOverAChainThatUsesEachResultTwice) {
  Tensor x = kWeights;
  for (int i = 0; i < 40; ++i) x = folded(Pointwise{Fn::Max}, {x, x});
  EXPECT_TRUE(same_bits(x, kWeights));
}

}  // namespace
}  // namespace kiln::testing
