#include "ops/window.h"

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

using enum DType;

Window line(int64_t size, int64_t stride = 1, int64_t dilation = 1, const Dim& before = 0,
            const Dim& after = 0) {
  return {{size}, {stride}, {dilation}, {before}, {after}};
}

TEST(Window, CountsWholeWindows) {
  EXPECT_EQ(line(3, 2, 1, 1, 1).output_size(0, 224), 112);
  EXPECT_EQ(line(3, 1, 2).output_size(0, 5), 1);
  EXPECT_EQ(line(5).output_size(0, 2), 0);
  EXPECT_EQ(line(3, 1, 1, 1, 1).output_size(0, symbol(0)), symbol(0));
}

TEST(Conv, StridesDilatesAndPads) {
  // The padded image is 0 0 0 / 0 1 2 / 3 4 5 / 6 7 8, with a column of zeros on its right.
  const Window window{{2, 2}, {2, 1}, {1, 2}, {1, 0}, {0, 1}};
  EXPECT_TRUE(
      same(run(Conv{window, 1}, {counting({1, 1, 3, 3}), f32({1, 1, 2, 2}, {1, 10, 100, 1000})}),
           f32({1, 1, 2, 2}, {2000, 100, 8653, 704})));
}

TEST(Conv, KeepsGroupsAndItemsApart) {
  EXPECT_TRUE(same(run(Conv{line(1), 2}, {counting({2, 4, 1}), counting({4, 2, 1})}),
                   f32({2, 4, 1}, {1, 3, 23, 33, 5, 23, 59, 85})));
}

TEST(Conv, CoversSeveralBlocks) {
  const auto y = run(Conv{line(2), 1}, {counting({1, 2, 151}), f32({1, 2, 2}, {1, 0, 0, 1})});
  ASSERT_EQ(y.count(), 150);
  for (int i = 0; i < 150; ++i) ASSERT_EQ(y.data<float>()[i], 2 * i + 152);
}

TEST(Conv, TakesEmptyOperands) {
  const Conv conv{line(1), 1};
  EXPECT_TRUE(same(run(conv, {counting({0, 1, 2}), counting({1, 1, 1})}), counting({0, 1, 2})));
  EXPECT_TRUE(same(run(conv, {counting({1, 0, 2}), counting({1, 0, 1})}), f32({1, 1, 2}, {0, 0})));
}

TEST(Conv, RejectsWhatDoesNotFit) {
  const Types operands = {{F32, {1, 4, 8}}, {F32, {3, 2, 3}}};
  EXPECT_TRUE(rejects(Conv{line(3), 0}, operands, "at least 1 group"));
  EXPECT_TRUE(rejects(Conv{line(3), 1}, operands, "take 2 channels"));
  EXPECT_TRUE(rejects(Conv{line(3), 2}, operands, "do not divide"));
  EXPECT_TRUE(rejects(Conv{line(3, 0), 2}, operands, "strides [0]"));
  EXPECT_TRUE(rejects(Conv{line(3, 1, 1, -1), 2}, operands, "negative"));
  EXPECT_TRUE(rejects(Conv{line(kMaxSize, 1, kMaxSize), 2}, operands, "too large"));
  EXPECT_TRUE(rejects(Conv{line(2), 1}, {{F32, {1, 2, 8}}, operands[1]}, "the window is [2]"));
  EXPECT_TRUE(rejects(Conv{line(3), 1}, {{F32, {1, 2, 8, 8}}, operands[1]}, "for 2 axes"));
}

TEST(Pool, PadsWithTheIdentity) {
  const Tensor x = f32({1, 2, 3}, {-1, -2, -3, 4, kNaN, 6});
  const Window window = line(2, 2, 1, symbol(0));
  EXPECT_TRUE(same(run(Pool{Reduction::Max, window}, {x.type()}, {x}, {1}),
                   f32({1, 2, 2}, {-1, -2, 4, kNaN})));
  EXPECT_TRUE(same(run(Pool{Reduction::Sum, window}, {x.type()}, {x}, {1}),
                   f32({1, 2, 2}, {-1, -5, 4, kNaN})));
}

}  // namespace
}  // namespace kiln::evaluation
