#include "ops/view.h"
#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

struct ConvCase {
  const char* name;
  std::vector<InputSize> input;
  int64_t outputs;
  Window window;
  int64_t groups = 1;
};

const std::vector<SymbolValues> kSizes = {{{"n", 1}, {"h", 5}, {"w", 5}},
                                          {{"n", 2}, {"h", 13}, {"w", 18}},
                                          {{"n", 1}, {"h", 24}, {"w", 7}}};

Value convolve(Model& m, Value x, const ConvCase& c) {
  Sizes sizes{c.outputs, *c.input[1].number / c.groups};
  sizes.insert(sizes.end(), c.window.size.begin(), c.window.size.end());
  return m.conv(x, m.weights(sizes), c.window, c.groups);
}

class ConvKernel : public ::testing::TestWithParam<ConvCase> {};

TEST_P(ConvKernel, MatchesRefWithBiasAndRelu) {
  expect_like_ref(
      [](Model& m) {
        const Value y = convolve(m, m.input(GetParam().input), GetParam());
        Sizes bias(y.rank(), 1);
        bias[1] = GetParam().outputs;
        const Value biased = m.pointwise(Fn::Add, {y, m.weights(bias)});
        return Values{m.pointwise(Fn::Max, {biased, m.scalar(DType::F32, 0)})};
      },
      kSizes);
}

// As inside a network, which a target may give another kernel.
TEST_P(ConvKernel, MatchesRefInChannelsLast) {
  expect_like_ref(
      [](Model& m) {
        const ConvCase& c = GetParam();
        const Axes order = channels_last(static_cast<int>(c.input.size()));
        std::vector<InputSize> stored;
        for (const int axis : order) stored.push_back(c.input[axis]);
        const Value x = m.transpose(m.input(stored), inverse(order));
        return Values{m.transpose(convolve(m, x, c), order)};
      },
      kSizes);
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, ConvKernel,
    ::testing::ValuesIn(std::vector<ConvCase>{
        {"Pointwise", {1, 16, 7, 7}, 48, square_window(1)},
        {"PointwiseOddChannels", {"n", 13, "h", "w"}, 37, square_window(1)},
        {"PointwiseStrided", {2, 9, 7, 6}, 5, square_window(1, 2)},
        {"PointwiseOnOnePixel", {1, 70, 1, 1}, 83, square_window(1)},
        {"Padded", {1, 24, 9, 11}, 33, square_window(3, 1, 1)},
        {"PaddedAnySize", {"n", 16, "h", "w"}, 19, square_window(3, 1, 1)},
        {"Strided", {"n", 8, "h", "w"}, 16, square_window(3, 2, 1)},
        {"Unpadded", {1, 6, 8, 9}, 7, square_window(3)},
        {"FirstLayer", {"n", 3, "h", "w"}, 16, square_window(7, 2, 3)},
        {"Patches", {1, 3, 16, 24}, 24, square_window(8, 8)},
        {"OneChannelEachWay", {"n", 1, "h", "w"}, 1, square_window(5, 1, 2)},
        {"FewOutputs", {"n", 9, "h", "w"}, 2, square_window(3, 1, 1)},
        {"FewOutputsInGroups", {2, 62, 5, 4}, 4, square_window(3, 1, 1), 2},
        {"LongFilter", {"n", 1, 3, 150}, 1, {{1, 77}, {1, 2}, {1, 1}, {0, 5}, {0, 5}}},
        {"Lopsided", {1, 5, 9, 10}, 6, {{2, 3}, {1, 2}, {3, 2}, {0, 4}, {2, 1}}},
        {"WiderThanInput", {1, 8, 2, 2}, 8, square_window(5, 1, 2)},
        {"Grouped", {"n", 12, "h", "w"}, 18, square_window(3, 1, 1), 3},
        {"ChannelMultiplier", {1, 5, 6, 6}, 10, square_window(3, 1, 1), 5},
        {"OneAxis", {"n", 7, "w"}, 9, square_window(4, 1, 2, 1)},
        {"ThreeAxes", {1, 5, 4, "h", 6}, 10, square_window(3, 1, 1, 3)},
        {"Depthwise", {1, 32, 14, 14}, 32, square_window(3, 1, 1), 32},
        {"DepthwiseOddChannels", {"n", 21, "h", "w"}, 21, square_window(5, 2, 2), 21},
        {"DepthwiseDilated", {1, 9, 11, 23}, 9, {{3, 3}, {1, 1}, {2, 3}, {2, 3}, {1, 0}}, 9},
        {"DepthwiseLong", {"n", 10, "w"}, 10, square_window(11, 1, 5, 1), 10},
        {"DepthwiseThreeAxes", {1, 4, 5, 6, 7}, 4, square_window(3, 2, 1, 3), 4},
    }),
    [](const auto& info) { return info.param.name; });

TEST(ConvKernel, TakesWeightsAtRunTime) {
  for (const int64_t groups : {1, 2, 10}) {
    expect_like_ref([&](Model& m) {
      const Value x = m.input({2, 10, 6, 7});
      return Values{m.conv(x, m.input({10, 10 / groups, 3, 3}), square_window(3, 1, 1), groups)};
    });
  }
}

TEST(ConvKernel, FusesResidualAndActivationWithSeveralResults) {
  const Recipe recipe = [](Model& m) {
    const Value x =
        m.conv(m.input({"n", 6, "h", "w"}), m.weights({20, 6, 1, 1}), square_window(1), 1);
    const Value y = m.conv(x, m.weights({20, 20, 3, 3}), square_window(3, 1, 1), 1);
    const Value silu = m.pointwise(Fn::Mul, {y, m.pointwise(Fn::Sigmoid, {y})});
    return Values{m.pointwise(Fn::Add, {silu, x}), m.pointwise(Fn::Less, {y, x})};
  };
  expect_like_ref(recipe, kSizes);
  EXPECT_NE(Compiled(recipe).steps(kSizes[0]).find("+ sigmoid, mul, add, less"), std::string::npos);
}

TEST(ConvKernel, WorksInOtherTypes) {
  for (const DType dtype : {DType::F64, DType::F16, DType::I32, DType::I8}) {
    expect_like_ref(
        [&](Model& m) {
          const Value x = m.input({1, 6, 5, 5}, dtype);
          return Values{m.conv(x, m.weights({9, 6, 3, 3}, dtype), square_window(3, 1, 1), 1),
                        m.conv(x, m.weights({6, 1, 3, 3}, dtype), square_window(3, 1, 1), 6)};
        },
        {{}}, dtype == DType::F16 ? 1e-3 : 1e-12);
  }
}

TEST(PoolKernel, MatchesRef) {
  for (const Window& window :
       {square_window(3, 2, 1), square_window(2, 2), square_window(9, 1, 4)}) {
    expect_like_ref(
        [&](Model& m) {
          const Value x = m.input({"n", 19, "h", "w"});
          const Value interleaved = m.transpose(m.input({"n", "h", "w", 32}), {0, 3, 1, 2});
          return Values{m.pool(Reduction::Max, x, window), m.pool(Reduction::Sum, x, window),
                        m.transpose(m.pool(Reduction::Max, interleaved, window), {0, 2, 3, 1}),
                        m.transpose(m.pool(Reduction::Sum, interleaved, window), {0, 2, 3, 1})};
        },
        kSizes);
  }
}

TEST(PoolKernel, MaximumKeepsNan) {
  std::vector<double> values(16, -1);
  values[5] = NAN;
  expect_like_ref_on(
      [](Model& m) {
        return Values{m.pool(Reduction::Max, m.input({1, 1, 4, 4}), square_window(3, 1, 1))};
      },
      {Tensor::from_doubles(DType::F32, {1, 1, 4, 4}, values)});
}

}  // namespace
}  // namespace kiln::testing
