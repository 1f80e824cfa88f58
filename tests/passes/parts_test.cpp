#include "ops/indexing.h"
#include "passes/simplified.h"

namespace kiln::testing {
namespace {

TEST(Parts, MergesSlices) {
  EXPECT_EQ(simplified({9, 4},
                       [](Model& m, Value x) {
                         return m.slice(m.slice(m.slice(x, 0, 8, 4, -2), 1, 1, 2), 0, 1, 2, 2);
                       }),
            "slice");
  const auto reverse = [](Model& m, Value x) { return m.slice(x, 0, x.dim(0) - 1, x.dim(0), -1); };
  EXPECT_EQ(simplified({"n"}, reverse), "slice");
  EXPECT_EQ(simplified({"n"}, [&](Model& m, Value x) { return reverse(m, reverse(m, x)); }), "");
}

TEST(Parts, DropsEmptyParts) {
  EXPECT_EQ(simplified([](Model& m) {
              return Values{m.add(Concat{1}, {m.input({"n", 0}), m.input({"n", 2})})};
            }),
            "");
}

TEST(Parts, FlattensConcats) {
  const auto nest = [](int inner_axis, bool is_shared) {
    return simplified([&](Model& m) {
      const Value x = m.input({2, 2});
      const Value inner = m.concat({x, m.input({2, 2})}, inner_axis);
      const Value outer = m.concat({m.weights(to_sizes(inner.shape())), inner}, 0);
      return is_shared ? Values{outer, inner} : Values{outer};
    });
  };
  EXPECT_EQ(nest(0, false), "concat");
  EXPECT_EQ(nest(1, false), "concat concat");
  EXPECT_EQ(nest(0, true), "concat concat");
}

TEST(Parts, JoinsNeighbouringSlices) {
  const auto split_and_join = [](int64_t first, int64_t second) {
    return simplified({"n", 4}, [&](Model& m, Value x) {
      const Value front = m.slice(x, 1, first, 2);
      const Value back = m.slice(x, 1, second, 2);
      return m.concat({front, back, m.pointwise(Fn::Exp, {back})}, 1);
    });
  };
  EXPECT_EQ(split_and_join(0, 2), "slice exp concat");
  EXPECT_EQ(split_and_join(2, 0), "slice slice exp concat");
  EXPECT_EQ(split_and_join(0, 1), "slice slice exp concat");
  EXPECT_EQ(simplified({4, 4},
                       [](Model& m, Value x) {
                         const Value front = m.slice(x, 1, 0, 2);
                         return m.concat({front, m.slice(x, 1, 2, 2)}, 0);
                       }),
            "slice slice concat");
}

TEST(Parts, SlicesOnePartOfAConcat) {
  const auto slice = [](int64_t offset, int64_t size) {
    return simplified({"n", 2}, [&](Model& m, Value x) {
      const Value joined = m.concat({x, m.input({4, 2})}, 0);
      return m.slice(joined, 0, x.dim(0) + offset, size);
    });
  };
  EXPECT_EQ(slice(0, 4), "");
  EXPECT_EQ(slice(1, 2), "slice");
  EXPECT_EQ(slice(-1, 2), "concat slice");
}

Recipe gather(const InputSize& size, const std::vector<int64_t>& indices) {
  return [=](Model& m) {
    const Value at =
        m.constant(Tensor::from_integers(DType::I64, {1, std::ssize(indices)}, indices));
    return Values{m.add(Gather{{1}}, {m.input({2, size}), at})};
  };
}

TEST(Parts, GathersEvenlySpacedPositionsBySlicing) {
  EXPECT_EQ(simplified(gather(6, {3})), "slice");
  EXPECT_EQ(simplified(gather(6, {-1, 3, 1})), "slice");
  EXPECT_EQ(simplified(gather("n", {-1})), "slice");
  EXPECT_EQ(simplified(gather("n", {1, 3})), "check slice");
  EXPECT_EQ(simplified(gather(6, {0, 1, 3})), "gather");
  EXPECT_EQ(simplified(gather(6, {2, 2})), "gather");
  EXPECT_EQ(simplified(gather(6, {-1, 0, 1})), "gather");
  EXPECT_EQ(simplified(gather("n", {-1, 0})), "gather");
}

TEST(Parts, AnIndexOutOfRangeStillFails) {
  for (const InputSize& size : {InputSize(3), InputSize("n")}) {
    for (const int64_t index : {3, -4}) {
      const Model model(gather(size, {index}));
      simplify(model.graph());
      EXPECT_THROW(model.run_ref(model.random_inputs({{"n", 3}})), Error);
    }
  }
}

}  // namespace
}  // namespace kiln::testing
