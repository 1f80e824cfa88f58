#include <gtest/gtest.h>

#include "ir/deferred.h"
#include "ir/dim_codec.h"

namespace kiln {
namespace {

// Each element is its place in row-major order. `written` counts those that are computed.
Tensor counting(const Sizes& sizes, int64_t& written, Recipe::Parts parts = Recipe::Parts::Any) {
  const auto write = [sizes, &written](const Part& part, Tensor& out) {
    const int64_t stride = row_major_strides(sizes)[part.axis];
    const int64_t run = part.count * stride;
    for (int64_t i = 0; i < out.count(); ++i) {
      out.mutable_data<int64_t>()[i] = (i / run * sizes[part.axis] + part.start) * stride + i % run;
    }
    written += out.count();
  };
  return deferred(DType::I64, sizes, {"counting", {}, write, parts});
}

TEST(Deferred, IsComputedOnceWhenItsElementsAreAskedFor) {
  int64_t written = 0;
  const Tensor x = counting({2, 3}, written);
  EXPECT_EQ(written, 0);
  EXPECT_EQ(x.integers(), (Sizes{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(x.reshaped({6}).integers(), x.integers());
  EXPECT_EQ(written, 6);
  EXPECT_EQ(unloaded(x).integers(), x.integers());
  EXPECT_EQ(written, 12);
}

TEST(Deferred, ComputesOnlyAPartWhereItsRecipeCan) {
  int64_t written = 0;
  const Tensor x = counting({2, 6}, written);
  EXPECT_EQ(read_part(x, {1, 4, 2}).integers(), (Sizes{4, 5, 10, 11}));
  EXPECT_EQ(read_part(x.reshaped({2, 3, 2}), {1, 1, 1}).integers(), (Sizes{2, 3, 8, 9}));
  EXPECT_EQ(written, 8);
  EXPECT_EQ(read_part(x.reshaped({3, 4}), {1, 3, 1}).integers(), (Sizes{3, 7, 11}));
  EXPECT_EQ(written, 20);
  EXPECT_EQ(read_part(counting({2, 2}, written, Recipe::Parts::None), {0, 1, 1}).integers(),
            (Sizes{2, 3}));
}

TEST(Deferred, HasAnIdentityThatCoversRecipeOperandsAndType) {
  int64_t written = 0;
  const auto made = [](DType dtype, const char* how, const Tensor& operand) {
    return identity(deferred(dtype, {4}, how, {operand}, [] { return Tensor(); }));
  };
  const Tensor x = counting({2, 3}, written);
  const std::string first = made(DType::F32, "a", x);
  EXPECT_EQ(made(DType::F32, "a", unloaded(x)), first);
  EXPECT_NE(made(DType::I32, "a", x), first);
  EXPECT_NE(made(DType::F32, "b", x), first);
  EXPECT_NE(made(DType::F32, "a", x.reshaped({3, 2})), first);
  EXPECT_EQ(written, 0);
  const auto number = [](int64_t n) { return Tensor::from_integers(DType::I64, {1}, {n}); };
  EXPECT_EQ(made(DType::F32, "a", number(1)), made(DType::F32, "a", number(1)));
  EXPECT_NE(made(DType::F32, "a", number(1)), made(DType::F32, "a", number(2)));
}

TEST(Deferred, AnswersAQuestionOnceAndStopsAtTheFirstCounterexample) {
  int64_t written = 0;
  const Tensor x = counting({1000, 100}, written);
  const auto all_below = [&](int64_t limit) {
    return holds_throughout(std::to_string(limit), unloaded(x), [&](const Tensor& piece) {
      return std::ranges::max(piece.integers()) < limit;
    });
  };
  EXPECT_FALSE(all_below(5));
  EXPECT_LT(std::exchange(written, 0), 5000);
  for (int round = 0; round < 2; ++round) {
    EXPECT_FALSE(all_below(99'999));
    EXPECT_TRUE(all_below(100'000));
  }
  EXPECT_EQ(written, 200'000);
}

TEST(DimCodec, GivesBackEqualSizes) {
  const std::vector<Symbol> symbols{{0, "n", 1, 1000, true}, {3, "m", 0, kMaxSize, false}};
  const Dim n(symbols[0]);
  const Dim m(symbols[1]);
  Dim deep = n;
  for (int i = 0; i < 200; ++i) deep = min(floor_div(3 * deep + m, 2), max(deep, m + i));
  const Shape dims{-7, n, n * n * m - 3, ceil_div(n * m, 6) * 6, floor_div(m, n), deep};
  const Shape decoded = decode_dims(encode_dims(dims), symbols);
  ASSERT_EQ(decoded, dims);
  for (size_t i = 0; i < dims.size(); ++i) {
    EXPECT_EQ(decoded[i].evaluate({17, 0, 0, 5}), dims[i].evaluate({17, 0, 0, 5}));
  }
}

}  // namespace
}  // namespace kiln
