#include "passes/simplified.h"

namespace kiln::testing {
namespace {

TEST(Shapes, MergesReshapes) {
  EXPECT_EQ(simplified({"n", 6},
                       [](Model& m, Value x) {
                         return m.reshape(m.reshape(x, {x.dim(0), 2, 3}), {x.dim(0) * 6});
                       }),
            "reshape");
  EXPECT_EQ(simplified({"n", 6},
                       [](Model& m, Value x) {
                         return m.reshape(m.reshape(x, {x.dim(0) * 6}), x.shape());
                       }),
            "");
}

TEST(Shapes, MergesTransposes) {
  const auto twice = [](const Axes& first, const Axes& second) {
    return simplified(
        {2, "n", 4}, [&](Model& m, Value x) { return m.transpose(m.transpose(x, first), second); });
  };
  EXPECT_EQ(twice({1, 2, 0}, {0, 2, 1}), "transpose");
  EXPECT_EQ(twice({1, 2, 0}, {2, 0, 1}), "");
}

TEST(Shapes, MergesBroadcasts) {
  EXPECT_EQ(simplified({1, "n", 1},
                       [](Model& m, Value x) {
                         return m.broadcast(m.broadcast(x, {2, x.dim(1), 1}), {2, x.dim(1), 3});
                       }),
            "broadcast");
}

TEST(Shapes, MovingOnesIsAReshape) {
  const auto move = [](Model& m, Value x) { return m.transpose(x, {1, 0, 2}); };
  EXPECT_EQ(simplified({1, "n", 3}, move), "reshape");
  EXPECT_EQ(simplified({2, "n", 3}, move), "transpose");
}

TEST(Shapes, TransposesWithoutJoiningAxes) {
  const auto transpose_keys = [](Model& m, Value x) {
    const Shape& s = x.shape();
    const Value joined = m.reshape(x, {s[0] * s[1], s[2], s[3]});
    return m.reshape(m.transpose(joined, {0, 2, 1}), {s[0], s[1], s[3], s[2]});
  };
  EXPECT_EQ(simplified({2, 3, 4, 5}, transpose_keys), "transpose");
  EXPECT_EQ(simplified({1, 3, 4, 5}, transpose_keys), "transpose");
  EXPECT_EQ(simplified({"k", 3, "n", 5}, transpose_keys), "transpose");
  EXPECT_EQ(simplified({2, 1, 4, 5}, transpose_keys), "transpose");
}

TEST(Shapes, KeepsAChannelShuffle) {
  EXPECT_EQ(simplified({"n", 6},
                       [](Model& m, Value x) {
                         return m.reshape(m.transpose(m.reshape(x, {x.dim(0), 2, 3}), {0, 2, 1}),
                                          x.shape());
                       }),
            "reshape transpose reshape");
}

TEST(Shapes, MovesOnesWithinATranspose) {
  const auto reshape_to = [](const Shape& shape) {
    return simplified(
        {2, 1, 3}, [&](Model& m, Value x) { return m.reshape(m.transpose(x, {2, 1, 0}), shape); });
  };
  EXPECT_EQ(reshape_to({1, 3, 2}), "transpose");
  EXPECT_EQ(reshape_to({1, 2, 3}), "transpose reshape");
}

}  // namespace
}  // namespace kiln::testing
