#include "ops/indexing.h"

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

using enum DType;

Tensor i32(Sizes sizes, const std::vector<int64_t>& values) {
  return Tensor::from_integers(I32, std::move(sizes), values);
}

TEST(Gather, BroadcastsIndicesAndData) {
  const Tensor x = counting({3, 2});
  EXPECT_TRUE(same(run(Gather{{0}}, {x, i32({2, 1}, {-1, 0})}), f32({2, 2}, {4, 5, 0, 1})));
  EXPECT_TRUE(same(run(Gather{{1}}, {x, i32({3, 1}, {1, 0, 1})}), f32({3, 1}, {1, 2, 5})));
  EXPECT_TRUE(same(run(Gather{{1}}, {counting({1, 3}), i32({2, 1}, {2, 1})}), f32({2, 1}, {2, 1})));
  EXPECT_TRUE(same(run(Gather{{1, 0}}, {x, i32({1, 2}, {1, 0}), i32({2, 1}, {2, 1})}),
                   f32({2, 2}, {5, 4, 3, 2})));
  EXPECT_TRUE(same(run(Gather{{0}}, {x, i32({0, 1}, {})}), counting({0, 2})));
}

TEST(Gather, FailsOnAnIndexOutOfRange) {
  for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MIN}) {
    EXPECT_TRUE(fails_with("index " + std::to_string(index) + " is out of range",
                           [&] { run(Gather{{0}}, {counting({3}), integers(I64, {index})}); }));
  }
  EXPECT_TRUE(rejects(Gather{{0}}, {{F32, {3}}, {F32, {1}}}, "i32 or i64"));
  EXPECT_TRUE(rejects(Gather{{0}}, {{F32, {3}}, {I32, {1, 1}}}, "ranks differ"));
}

TEST(Scatter, AppliesUpdatesInOrder) {
  const Tensors rows = {counting({3, 2}), f32({2, 2}, {10, 20, 30, 40}), i32({2, 1}, {2, -1})};
  EXPECT_TRUE(same(run(Scatter{{0}}, rows), f32({3, 2}, {0, 1, 2, 3, 30, 40})));
  EXPECT_TRUE(same(run(Scatter{{0}, Reduction::Sum}, rows), f32({3, 2}, {0, 1, 2, 3, 44, 65})));
  EXPECT_TRUE(same(run(Scatter{{1, 0}}, {counting({2, 2}), f32({1, 2}, {7, 8}), i32({1, 2}, {1, 0}),
                                         i32({1, 1}, {1})}),
                   f32({2, 2}, {0, 1, 8, 7})));
}

TEST(Scatter, TakesUpdatesThatAreSmallerOnOtherAxes) {
  EXPECT_TRUE(same(run(Scatter{{1}}, {counting({2, 2}), f32({1, 1}, {9}), i32({1, 1}, {1})}),
                   f32({2, 2}, {0, 9, 2, 3})));
}

TEST(Scatter, RejectsWhatDoesNotFit) {
  EXPECT_TRUE(fails_with("index 3 is out of range",
                         [] { run(Scatter{{0}}, {counting({3}), counting({1}), i32({1}, {3})}); }));
  EXPECT_TRUE(rejects(Scatter{{0}}, {{F32, {3, 1}}, {F32, {1, 2}}, {I32, {1, 1}}}, "do not fit"));
  EXPECT_TRUE(rejects(Scatter{{0}}, {{F32, {3}}, {F32, {1}}, {I32, {2}}}, "do not broadcast"));
}

TEST(Resize, PicksWithoutWeights) {
  EXPECT_TRUE(same(
      run(Resize{{0, 1}, false}, {counting({2, 2}, I32), i32({1, 1}, {1}), i32({3, 1}, {0, 0, 1})}),
      i32({1, 3}, {2, 2, 3})));
}

TEST(Resize, WeighsTapsOnEachAxis) {
  const Tensor positions = i32({2, 2}, {0, 1, 1, 1});
  const Tensor weights = f32({2, 2}, {0.75, 0.25, 0.5, 0.5});
  EXPECT_TRUE(
      same(run(Resize{{1, 2}, true}, {counting({2, 2, 2}), positions, weights, positions, weights}),
           f32({2, 2, 2}, {0.75, 1.5, 2.25, 3, 4.75, 5.5, 6.25, 7})));
}

TEST(Resize, RejectsBadTables) {
  const Type x{F32, {2}};
  EXPECT_TRUE(rejects(Resize{{0}, false}, {x, {I32, {3, 2}}}, "one tap"));
  EXPECT_TRUE(rejects(Resize{{0}, true}, {x, {I32, {3, 2}}, {F32, {3, 1}}}, "but the weights"));
  EXPECT_TRUE(fails_with("out of range", [] {
    run(Resize{{0}, true}, {counting({2}), i32({1, 1}, {-1}), f32({1, 1}, {1})});
  }));
}

}  // namespace
}  // namespace kiln::evaluation
