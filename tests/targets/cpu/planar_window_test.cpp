#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

// Narrower than a vector, with a tail, and in several chunks.
const std::vector<SymbolValues> kSizes = {{{"n", 1}, {"h", 5}, {"w", 5}},
                                          {{"n", 1}, {"h", 5}, {"w", 2300}},
                                          {{"n", 2}, {"h", 7}, {"w", 45}}};

bool is_planar(const Recipe& recipe, const Target& target = usual_target()) {
  return std::ranges::any_of(
      Compiled(recipe, target).profile(kSizes[0]),
      [](const StepProfile& step) { return step.kernel.ends_with("[planar]"); });
}

void expect_planar_and_like_ref(const Recipe& recipe, double tolerance = 1e-5) {
  for (const Target& target : every_target()) EXPECT_TRUE(is_planar(recipe, target)) << target.name;
  expect_like_ref(recipe, kSizes, tolerance);
}

struct PlanarCase {
  const char* name;
  std::vector<InputSize> input;
  int64_t outputs;
  Window window;
  int64_t groups = 1;
};

class PlanarConv : public ::testing::TestWithParam<PlanarCase> {};

TEST_P(PlanarConv, MatchesRefWithBiasAndRelu) {
  expect_planar_and_like_ref([](Model& m) {
    const PlanarCase& c = GetParam();
    Sizes sizes{c.outputs, *c.input[1].number / c.groups};
    sizes.insert(sizes.end(), c.window.size.begin(), c.window.size.end());
    const Value x = m.input(c.input);
    const Value y = m.conv(x, m.weights(sizes), c.window, c.groups);
    Sizes bias(y.rank(), 1);
    bias[1] = c.outputs;
    const Value biased = m.pointwise(Fn::Add, {y, m.weights(bias)});
    return Values{m.pointwise(Fn::Max, {biased, m.scalar(DType::F32, 0)})};
  });
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, PlanarConv,
    ::testing::ValuesIn(std::vector<PlanarCase>{
        {"OneChannel", {"n", 1, "h", "w"}, 1, square_window(3, 1, 1)},
        {"FixedSizes", {2, 2, 4, 131}, 1, square_window(3, 1, 1)},
        {"Strided", {"n", 1, "h", "w"}, 2, square_window(5, 2, 2)},
        {"Multiplier", {"n", 3, "h", "w"}, 15, square_window(3, 1, 1), 3},
        {"SmallGroups", {"n", 6, "h", "w"}, 6, square_window(3, 1, 1), 3},
        {"Lopsided", {"n", 1, "h", "w"}, 2, {{2, 3}, {2, 1}, {3, 2}, {0, 40}, {4, 1}}},
        {"LongFilter", {"n", 1, "w"}, 1, square_window(33, 1, 16, 1)},
        {"ThreeAxes", {1, 2, 3, "h", "w"}, 2, square_window(3, 1, 1, 3), 2},
    }),
    [](const auto& info) { return info.param.name; });

TEST(PlanarConv, TakesWeightsAtRunTimeAndOtherTypes) {
  for (const DType dtype : {DType::F32, DType::F64, DType::I32}) {
    expect_planar_and_like_ref([&](Model& m) {
      const Value x = m.input({"n", 2, "h", "w"}, dtype);
      return Values{m.conv(x, m.input({4, 1, 3, 3}, dtype), square_window(3, 1, 1), 2)};
    });
  }
}

TEST(PlanarPool, MatchesRef) {
  const Window dilated{{2, 3}, {1, 1}, {3, 2}, {0, 4}, {2, 1}};
  for (const Window& window : {square_window(2, 2), square_window(3, 3, 1), square_window(11, 1, 5),
                               square_window(5, 5, 2), dilated}) {
    expect_planar_and_like_ref([&](Model& m) {
      const Value x = m.input({"n", 2, "h", "w"});
      return Values{m.pool(Reduction::Max, x, window), m.pool(Reduction::Sum, x, window)};
    });
  }
}

TEST(PlanarPool, TakesBytes) {
  expect_planar_and_like_ref([](Model& m) {
    return Values{
        m.pool(Reduction::Max, m.input({"n", 3, "h", "w"}, DType::I8), square_window(3, 2, 1))};
  });
}

TEST(PlanarWindow, ValuesThatAreNotFiniteReachOnlyTheirWindows) {
  std::vector<double> values(size_t{6} * 90, -1);
  values[0] = values[200] = NAN;
  values[179] = INFINITY;
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({1, 1, 6, 90});
    const Window window = square_window(3, 1, 1);
    return Values{m.pool(Reduction::Max, x, window), m.conv(x, m.weights({1, 1, 3, 3}), window, 1)};
  };
  EXPECT_TRUE(is_planar(recipe));
  expect_like_ref_on(recipe, {Tensor::from_doubles(DType::F32, {1, 1, 6, 90}, values)});
}

TEST(PlanarWindow, SitsBetweenChannelsLastLayers) {
  expect_planar_and_like_ref([](Model& m) {
    const Value x =
        m.conv(m.input({"n", 20, "h", "w"}), m.weights({16, 20, 1, 1}), square_window(1), 1);
    const Value y = m.conv(x, m.weights({16, 2, 3, 3}), square_window(3, 1, 1), 8);
    return Values{
        m.conv(m.pointwise(Fn::Add, {x, y}), m.weights({20, 16, 1, 1}), square_window(1), 1)};
  });
}

TEST(PlanarWindow, IsNotTakenWhereChannelsFillTheLanes) {
  EXPECT_FALSE(is_planar([](Model& m) {
    Value x = m.conv(m.input({1, 3, 64, 64}), m.weights({32, 3, 3, 3}), square_window(3, 2, 1), 1);
    x = m.conv(x, m.weights({32, 1, 3, 3}), square_window(3, 1, 1), 32);
    x = m.pool(Reduction::Max, x, square_window(3, 1, 1));
    return Values{m.conv(x, m.weights({32, 32, 3, 3}), square_window(3, 1, 1), 1)};
  }));
}

}  // namespace
}  // namespace kiln::testing
