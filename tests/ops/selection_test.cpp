#include "ops/selection.h"

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

using enum DType;

TEST(TopK, KeepsEqualElementsInOrderAndPutsNaNAboveAll) {
  const Tensor x = floats({0, kNaN, -0.0, kInf, -kInf, -kNaN, 0, -1});
  EXPECT_TRUE(same(run(TopK{0, 8, true}, {x}), integers(I64, {1, 5, 3, 0, 2, 6, 7, 4})));
  EXPECT_TRUE(same(run(TopK{0, 7, false}, {x}), integers(I64, {4, 7, 0, 2, 6, 3, 1})));
}

TEST(TopK, TellsLargeIntegersApart) {
  const Tensor x = integers(I64, {INT64_MAX - 1, INT64_MIN, INT64_MAX, INT64_MIN + 1});
  EXPECT_TRUE(same(run(TopK{0, 4, true}, {x}), integers(I64, {2, 0, 3, 1})));
  EXPECT_TRUE(rejects(TopK{0, 5, true}, {x.type()}, "cannot take 5"));
}

TEST(NonZero, BindsTheCount) {
  const Op op = NonZero{symbol(0)};
  const Tensor flags = integers(Bool, {0, 1, 1, 0, 0, 1}).reshaped({3, 1, 2});
  Bindings bindings(1);
  const Tensors found = evaluate(op, {flags}, op.infer({flags.type()}), bindings);
  EXPECT_EQ(bindings[0], 3);
  EXPECT_TRUE(same(found[0], integers(I64, {0, 0, 1, 1, 0, 0, 2, 0, 1}).reshaped({3, 3})));
}

TEST(Unique, GroupsZerosAndNaNs) {
  const Op op = Unique{symbol(0), false};
  const Tensor x = floats({kNaN, 0, -0.0, kNaN, -1, 0}).reshaped({6, 1});
  Bindings bindings(1);
  const Tensors groups = evaluate(op, {x}, op.infer({x.type()}), bindings);
  EXPECT_TRUE(same(groups[0], integers(I64, {0, 1, 4})));
  EXPECT_TRUE(same(groups[1], integers(I64, {0, 1, 1, 0, 2, 1})));
  EXPECT_TRUE(same(groups[2], integers(I64, {2, 3, 1})));
}

TEST(NonMaxSuppression, KeepsAnOverlapThatOnlyReachesTheLimit) {
  // The second box covers half of the first, and has its corners the other way round.
  const Tensor boxes = f32({1, 2, 4}, {0, 0, 2, 2, 2, 1, 0, 0});
  const Tensor scores = f32({1, 1, 2}, {-2, -1});
  EXPECT_TRUE(same(run(NonMaxSuppression{2, 9}, {boxes, scores, f32({}, {0.5})}),
                   integers(I64, {0, 0, 1, 0, 0, 0}).reshaped({2, 3})));
  EXPECT_TRUE(same(run(NonMaxSuppression{1, 9}, {boxes, scores, f32({}, {0.49})}),
                   integers(I64, {0, 0, 1}).reshaped({1, 3})));
}

}  // namespace
}  // namespace kiln::evaluation
