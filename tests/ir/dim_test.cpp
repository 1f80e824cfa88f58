#include "ir/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "base/error.h"
#include "ir/condition.h"

namespace kiln {
namespace {

#define EXPECT_DIM(actual, expected) EXPECT_TRUE((actual) == (expected)) << to_string(actual)

class DimTest : public testing::Test {
 protected:
  const Dim n{Symbol{0, "n", 1, kMaxSize, true}};
  const Dim m{Symbol{1, "m", 1, kMaxSize, true}};
  const Dim k{Symbol{2, "k", INT64_MIN, INT64_MAX, false}};
};

TEST_F(DimTest, SumsAndProductsHaveOneSpelling) {
  EXPECT_DIM((n + m) * (n - m), n * n - m * m);
  EXPECT_DIM(m * n + 1, 1 + n * m);
  EXPECT_TRUE((n + 3 - n).is_constant());
  EXPECT_NE(n, m);
  EXPECT_NE((n + m - m).as_symbol(), nullptr);
  EXPECT_EQ((2 * n).as_symbol(), nullptr);
  EXPECT_THROW(n.constant(), Error);
}

TEST_F(DimTest, DivisionByAConstantSimplifies) {
  EXPECT_DIM(floor_div(2 * n + 2, 2), n + 1);
  EXPECT_DIM(floor_div(2 * n + 3, 4), floor_div(n + 1, 2));
  EXPECT_DIM(floor_div(n - 1, 2) + 1, ceil_div(n, 2));
  EXPECT_DIM(ceil_div(ceil_div(n, 2), 2), floor_div(n + 3, 4));
  EXPECT_DIM(floor_mod(6 * n + 4, 3), 1);
  EXPECT_DIM(floor_div(min(n, 7), 8), 0);
  EXPECT_DIM(floor_div(n, 0), 0);
}

TEST_F(DimTest, ExactQuotientsCancel) {
  EXPECT_DIM(floor_div(6 * n * m, 2 * n), 3 * m);
  EXPECT_DIM(floor_div(6 * n * m, 4 * n), floor_div(3 * m, 2));
  EXPECT_DIM(floor_div(8 * (n + 1) * (m + 2), 2 * n + 2), 4 * m + 8);
  EXPECT_DIM(ceil_div(n * m, n), m);
  EXPECT_EQ(to_string(floor_div(n * m + 1, n)), "(n*m + 1)/n");
}

TEST_F(DimTest, BoundsResolveMinimaAndMaxima) {
  EXPECT_DIM(min(n, n + 1), n);
  EXPECT_DIM(max(n - 1, 0), n - 1);
  EXPECT_DIM(min(min(n, 512), n), min(512, n));
  EXPECT_DIM(min(n, min(m, 5)), min(min(5, n), m));
  EXPECT_DIM(min(floor_div(n, 2), n), floor_div(n, 2));
  EXPECT_DIM(max(n - min(n, 5), 0), n - min(n, 5));
  // The padding that keeps every position of a 3x3 window with stride 2.
  const Dim padding = (ceil_div(n, 2) - 1) * 2 + 3 - n;
  EXPECT_EQ(padding.lower(), 1);
  EXPECT_EQ(padding.upper(), 2);
}

TEST_F(DimTest, TheLimitsOfInt64AreOperands) {
  EXPECT_DIM(min(INT64_MAX, k), k);
  EXPECT_DIM(max(INT64_MIN, n), n);
  EXPECT_DIM(min(INT64_MAX - 1, -n), -n);
  EXPECT_DIM(max(n + INT64_MIN, -m), -m);
  EXPECT_TRUE(always(at_least(INT64_MAX, -1)));
  EXPECT_TRUE(never(equal(n, INT64_MIN)));
  EXPECT_EQ(at_most(k, -1).indicator().evaluate({1, 1, INT64_MIN}), 1);
  EXPECT_EQ(at_most(k, -1).indicator().evaluate({1, 1, INT64_MAX}), 0);
}

TEST_F(DimTest, OverflowIsAnError) {
  EXPECT_THROW(Dim(INT64_MAX) + 1, Error);
  EXPECT_THROW(n * INT64_MAX * 2, Error);
  EXPECT_THROW(floor_div(INT64_MIN, -1), Error);
  EXPECT_THROW((n * m).evaluate({kMaxSize, kMaxSize}), Error);
  EXPECT_THROW((k + 1).evaluate({1, 1, INT64_MAX}), Error);
}

TEST_F(DimTest, ListsItsSymbols) {
  const Dim dim = min(k, n) * n;
  ASSERT_EQ(dim.symbols().size(), 2);
  EXPECT_EQ(dim.symbols()[0]->name, "n");
  EXPECT_EQ(dim.symbols()[1]->name, "k");
  EXPECT_FALSE(dim.from_inputs());
  EXPECT_TRUE(min(n, m).from_inputs());
}

TEST_F(DimTest, SpellingIsUnambiguous) {
  EXPECT_EQ(to_string(2 * n * m - m - 3), "2*n*m - m - 3");
  EXPECT_EQ(to_string(2 * floor_div(n, 2)), "2*(n/2)");
  EXPECT_NE(to_string(-floor_div(n, 2)), to_string(floor_div(-n, 2)));
  EXPECT_NE(to_string(Dim(Symbol{3, "2*n", 1, 9, true})), to_string(2 * n));
  EXPECT_EQ(to_string(at_least(n, m + 2)), "n >= m + 2");
}

TEST_F(DimTest, SharedSubexpressionsStayCheap) {
  const auto build = [&] {
    Dim dim = n;
    for (int i = 0; i < 80; ++i) dim = floor_div(dim, m) + floor_div(dim + 1, m);
    return dim;
  };
  const Dim dim = build();
  EXPECT_EQ(dim, build());
  EXPECT_EQ(dim.evaluate({1000, 2}), 1000);
  EXPECT_GE(dim.lower(), 0);
  EXPECT_EQ(dim.symbols().size(), 2);
  EXPECT_LT(to_string(dim).size(), 1000);
}

TEST_F(DimTest, ConditionsAreProvedWhereTheyCanBe) {
  EXPECT_EQ(equal(n, m), equal(m, n));
  EXPECT_TRUE(never(equal(2 * n, 2 * m + 1)));
  EXPECT_TRUE(always(!equal(n, 0)));
  EXPECT_TRUE(always(either(equal(n, m), at_least(n, 1))));
  EXPECT_FALSE(equal(n, m).proved().has_value());
}

// An expression, with its value at each of some points as plain arithmetic gives it.
constexpr int kPoints = 24;
struct Sample {
  Dim dim;
  std::array<int64_t, kPoints> values;
};

int64_t plain_floor_div(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<long double>(a) / b));
}

class RandomDims {
 public:
  explicit RandomDims(unsigned seed) : random_(seed) {
    for (Bindings& point : points) {
      for (const Symbol& symbol : symbols_) point.push_back(between(symbol.min, symbol.max));
    }
  }

  Sample make(int depth) {
    if (depth == 0 || between(0, 9) == 0) return leaf();
    const Sample a = make(depth - 1);
    const Sample b = make(between(0, depth - 1));
    const bool divides = std::count(b.values.begin(), b.values.end(), 0) == 0;
    using N = int64_t;
    switch (between(0, divides ? 7 : 4)) {
      case 0: return combine(a.dim + b.dim, a, b, [](N x, N y) { return x + y; });
      case 1: return combine(a.dim - b.dim, a, b, [](N x, N y) { return x - y; });
      case 2: return combine(a.dim * b.dim, a, b, [](N x, N y) { return x * y; });
      case 3: return combine(min(a.dim, b.dim), a, b, [](N x, N y) { return std::min(x, y); });
      case 4: return combine(max(a.dim, b.dim), a, b, [](N x, N y) { return std::max(x, y); });
      case 5:
        return combine(floor_mod(a.dim, b.dim), a, b,
                       [](N x, N y) { return x - y * plain_floor_div(x, y); });
      default: return combine(floor_div(a.dim, b.dim), a, b, plain_floor_div);
    }
  }

  std::array<Bindings, kPoints> points;

 private:
  int between(int64_t low, int64_t high) {
    return static_cast<int>(low + random_() % (high - low + 1));
  }

  Sample leaf() {
    const int id = between(0, 4);
    Sample sample{id < 3 ? Dim(symbols_[id]) : Dim(between(-4, 8))};
    for (int i = 0; i < kPoints; ++i)
      sample.values[i] = id < 3 ? points[i][id] : sample.dim.constant();
    return sample;
  }

  static Sample combine(const Dim& dim, const Sample& a, const Sample& b,
                        int64_t (*plain)(int64_t, int64_t)) {
    Sample result{dim};
    std::transform(a.values.begin(), a.values.end(), b.values.begin(), result.values.begin(),
                   plain);
    return result;
  }

  std::mt19937 random_;
  std::array<Symbol, 3> symbols_ = {
      {{0, "a", 1, 12, true}, {1, "b", 0, 5, true}, {2, "c", -6, 6, true}}};
};

TEST(RandomDimTest, ValuesAndBoundsMatchPlainArithmetic) {
  for (unsigned seed = 0; seed < 4000; ++seed) {
    RandomDims random(seed);
    const Sample sample = random.make(4);
    for (int i = 0; i < kPoints; ++i) {
      ASSERT_EQ(sample.dim.evaluate(random.points[i]), sample.values[i]) << to_string(sample.dim);
    }
    const auto [least, most] = std::minmax_element(sample.values.begin(), sample.values.end());
    ASSERT_LE(sample.dim.lower(), *least) << to_string(sample.dim);
    ASSERT_GE(sample.dim.upper(), *most) << to_string(sample.dim);
  }
}

TEST(RandomDimTest, ConditionsMatchPlainComparisons) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    RandomDims random(seed);
    const Sample a = random.make(2);
    const Sample b = random.make(2);
    const auto check = [&](const Condition& condition, bool (*plain)(int64_t, int64_t)) {
      const Dim indicator = condition.indicator();
      for (int i = 0; i < kPoints; ++i) {
        const bool truth = plain(a.values[i], b.values[i]);
        ASSERT_EQ(condition.holds(random.points[i]), truth) << to_string(condition);
        ASSERT_EQ(indicator.evaluate(random.points[i]), truth) << to_string(condition);
      }
    };
    check(equal(a.dim, b.dim), [](int64_t x, int64_t y) { return x == y; });
    check(!equal(a.dim, b.dim), [](int64_t x, int64_t y) { return x != y; });
    check(!at_most(a.dim, b.dim), [](int64_t x, int64_t y) { return x > y; });
    check(either(equal(a.dim, 1), at_least(b.dim, 3)),
          [](int64_t x, int64_t y) { return x == 1 || y >= 3; });
  }
}

TEST_F(DimTest, RefusesToGrowWithoutEnd) {
  const auto repeated = [&](int count, Dim (*step)(const Dim&)) {
    Dim size = n;
    for (int i = 0; i < count; ++i) size = step(size);
    return size;
  };
  const auto nested = [](const Dim& size) { return floor_div(size * 3, 2); };
  const auto squared = [](const Dim& size) { return size * size; };
  EXPECT_EQ(repeated(1024, nested).evaluate({1}), 1);
  EXPECT_THROW(repeated(1025, nested), Error);
  EXPECT_EQ(repeated(8, squared).evaluate({1}), 1);
  EXPECT_THROW(repeated(9, squared), Error);
}

}  // namespace
}  // namespace kiln
