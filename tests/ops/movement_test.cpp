#include "ops/movement.h"

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

using enum DType;

TEST(Reshape, SharesTheElements) {
  const Tensor x = counting({2, 3});
  const Tensor y = run(Reshape{{3, 2}}, {x});
  EXPECT_TRUE(same(y, counting({3, 2})));
  EXPECT_EQ(y.data(), x.data());
  EXPECT_TRUE(rejects(Reshape{{4}}, {x.type()}, "6 elements are not 4"));
  EXPECT_TRUE(rejects(Reshape{{-2, -3}}, {x.type()}, "negative"));
  EXPECT_TRUE(
      fails_with("cannot reshape", [&] { run(Reshape{{symbol(0)}}, {x.type()}, {x}, {7}); }));
}

TEST(Transpose, MovesElementsOfEverySize) {
  for (const DType dtype : {U8, F16, F32, I64}) {
    EXPECT_TRUE(
        same(run(Transpose{{2, 0, 1}}, {counting({2, 2, 3}, dtype)}),
             Tensor::from_integers(dtype, {3, 2, 2}, {0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11})));
  }
  EXPECT_TRUE(same(run(Transpose{{1, 0}}, {counting({0, 3})}), counting({3, 0})));
}

TEST(Transpose, CoversSeveralStrips) {
  const auto y = run(Transpose{{1, 0}}, {counting({150, 70})}).integers();
  for (int i = 0; i < 150 * 70; ++i) ASSERT_EQ(y[i], i % 150 * 70 + i / 150);
  const auto z = run(Transpose{{2, 1, 0}}, {counting({150, 10, 7})}).integers();
  for (int i = 0; i < 150 * 70; ++i) ASSERT_EQ(z[i], i % 150 * 70 + i / 150 % 10 * 7 + i / 1500);
}

TEST(Transpose, RejectsWhatIsNoPermutation) {
  EXPECT_TRUE(rejects(Transpose{{0}}, {{F32, {2, 3}}}, "for 2 axes"));
  EXPECT_TRUE(rejects(Transpose{{0, 0}}, {{F32, {2, 3}}}, "repeated"));
  EXPECT_TRUE(rejects(Transpose{{0, -1}}, {{F32, {2, 3}}}, "no axis -1"));
}

TEST(Broadcast, RepeatsASizeThatIsOneAtRunTime) {
  const auto to_2x2 = [](int64_t n) {
    return run(Broadcast{{2, 2}}, {{F32, {2, symbol(0)}}}, {counting({2, n})}, {n});
  };
  EXPECT_TRUE(same(to_2x2(1), f32({2, 2}, {0, 0, 1, 1})));
  EXPECT_TRUE(same(to_2x2(2), counting({2, 2})));
  EXPECT_TRUE(fails_with("differ on axis 1", [&] { to_2x2(0); }));
}

TEST(Slice, StepsInBothDirections) {
  const Tensor x = counting({3, 4});
  EXPECT_TRUE(same(run(Slice{{2, 1}, {-2, 2}, {2, 2}}, {x}), f32({2, 2}, {9, 11, 1, 3})));
  EXPECT_TRUE(same(run(Slice{{1, 3}, {INT64_MAX, -1}, {1, 4}}, {x}), f32({1, 4}, {7, 6, 5, 4})));
  EXPECT_TRUE(same(run(Slice{{9, 0}, {1, 1}, {0, 4}}, {x}), counting({0, 4})));
}

TEST(Slice, StaysInsideItsInput) {
  const Tensor x = counting({4});
  EXPECT_TRUE(rejects(Slice{{0}, {0}, {1}}, {x.type()}, "must not be 0"));
  EXPECT_TRUE(rejects(Slice{{1}, {-1}, {3}}, {x.type()}, "elements 1 to -1"));
  EXPECT_TRUE(fails_with("elements 3 to 4",
                         [&] { run(Slice{{symbol(0)}, {1}, {2}}, {x.type()}, {x}, {3}); }));
}

TEST(Concat, JoinsPartsOfAnySize) {
  EXPECT_TRUE(same(run(Concat{1}, {counting({2, 2}), counting({2, 0}), f32({2, 1}, {8, 9})}),
                   f32({2, 3}, {0, 1, 8, 2, 3, 9})));
  EXPECT_EQ(Concat{0}.infer({{F32, {symbol(0), symbol(1)}}, {F32, {2, 5}}})[0].shape,
            (Shape{symbol(0) + 2, 5}));
}

TEST(Concat, RejectsPartsThatDoNotFit) {
  EXPECT_TRUE(rejects(Concat{0}, {}, "at least one"));
  EXPECT_TRUE(rejects(Concat{0}, {{F32, {}}}, "no axis 0"));
  EXPECT_TRUE(rejects(Concat{0}, {{F32, {1, 2}}, {F32, {1}}}, "ranks differ"));
  EXPECT_TRUE(rejects(Concat{0}, {{F32, {1, 2}}, {F32, {1, 3}}}, "differ on axis 1"));
}

TEST(Pad, SurroundsWithTheFill) {
  const Tensor fill = f32({}, {7});
  EXPECT_TRUE(same(run(Pad{{1, 0}, {0, 1}}, {counting({2, 2}), fill}),
                   f32({3, 3}, {7, 7, 7, 0, 1, 7, 2, 3, 7})));
  EXPECT_TRUE(same(run(Pad{{1}, {1}}, {counting({0}), fill}), floats({7, 7})));
  EXPECT_TRUE(rejects(Pad{{1}, {1}}, {{F32, {2}}, {F32, {0}}}, "scalar"));
  EXPECT_TRUE(fails_with("negative", [&] {
    run(Pad{{symbol(0) - 1}, {1}}, {{F32, {2}}, fill.type()}, {counting({2}), fill}, {0});
  }));
}

}  // namespace
}  // namespace kiln::evaluation
