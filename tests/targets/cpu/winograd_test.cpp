#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

const SymbolValues kSize = {{"n", 1}, {"h", 9}, {"w", 9}};

// The side of the Winograd tile that the recipe's convolution gets, or 0.
int side_of(const Recipe& recipe) {
  cpu::Options options;
  options.machine.vector_bytes = 32;
  options.machine.vector_registers = 16;
  for (const StepProfile& step : Compiled(recipe, on_cpu(options)).profile(kSize)) {
    const size_t found = step.kernel.find("winograd ");
    if (found != std::string::npos) return std::stoi(step.kernel.substr(found + 9));
  }
  return 0;
}

Recipe layer(const std::vector<InputSize>& input, int64_t outputs, const Window& window) {
  return [=](Model& m) {
    const Value x = m.input(input);
    const Value y = m.conv(x, m.weights({outputs, *input[1].number, 3, 3}), window, 1);
    const Value biased = m.pointwise(Fn::Add, {y, m.weights({outputs, 1, 1})});
    return Values{m.pointwise(Fn::Mul, {biased, m.pointwise(Fn::Sigmoid, {biased})})};
  };
}

TEST(Winograd, LargeMapsGetLargeTiles) {
  const Recipe recipe = layer({1, 32, 24, 28}, 32, square_window(3, 1, 1));
  EXPECT_EQ(side_of(recipe), 4);
  expect_like_ref(recipe);
}

TEST(Winograd, SmallMapsGetSmallTilesWhoseWeightsAreQuickerToRead) {
  const Recipe recipe = layer({"n", 64, 7, 7}, 64, square_window(3, 1, 1));
  EXPECT_EQ(side_of(recipe), 2);
  expect_like_ref(recipe, {{{"n", 1}}, {{"n", 3}}});
}

TEST(Winograd, TakesAnySizePaddingAndChannelCount) {
  for (const Window& window : {square_window(3), Window{{3, 3}, {1, 1}, {1, 1}, {2, 0}, {1, 3}}}) {
    const Recipe recipe = layer({"n", 19, "h", "w"}, 43, window);
    EXPECT_EQ(side_of(recipe), 4);
    expect_like_ref(recipe, {{{"n", 1}, {"h", 3}, {"w", 3}},
                             {{"n", 3}, {"h", 14}, {"w", 9}},
                             {{"n", 1}, {"h", 30}, {"w", 41}}});
  }
}

TEST(Winograd, SpoilsOnlyWhatADirectConvolutionWould) {
  const auto pruned_layer = [](const Sizes& input) -> Recipe {
    return [=](Model& m) {
      Tensor weights = random_tensor(DType::F32, {input[1] + 3, input[1], 3, 3}, 1);
      for (int64_t i = 0; i < weights.count(); i += 7) weights.mutable_data<float>()[i] = 0;
      const Value x = m.input({input[0], input[1], input[2], input[3]});
      return Values{m.conv(x, m.constant(weights), square_window(3, 1, 1), 1)};
    };
  };
  for (const auto& [sizes, side] : {std::pair{Sizes{1, 32, 23, 26}, 4}, {Sizes{1, 64, 7, 7}, 2}}) {
    EXPECT_EQ(side_of(pruned_layer(sizes)), side);
    Tensor x = random_tensor(DType::F32, sizes, 2);
    const std::array specials = {NAN, INFINITY, -INFINITY};
    for (int64_t pixel = 0, i = 0; pixel < sizes[2] * sizes[3]; pixel += 23, ++i) {
      x.mutable_data<float>()[i * sizes[2] * sizes[3] + pixel] = specials[i % 3];
    }
    expect_like_ref_on(pruned_layer(sizes), {x});
  }
}

TEST(Winograd, LeavesOtherConvolutionsAlone) {
  EXPECT_EQ(side_of(layer({1, 32, 24, 24}, 32, square_window(3, 2, 1))), 0);
  EXPECT_EQ(side_of(layer({1, 32, 24, 24}, 32, {{3, 3}, {1, 1}, {2, 2}, {0, 0}, {0, 0}})), 0);
  EXPECT_EQ(side_of(layer({1, 3, 24, 24}, 32, square_window(3, 1, 1))), 0);
  EXPECT_EQ(side_of(layer({1, 64, 3, 3}, 64, square_window(3))), 0);
}

TEST(Winograd, LeavesAnInfiniteWeightAlone) {
  const Recipe recipe = [](Model& m) {
    Tensor weights = random_tensor(DType::F32, {16, 16, 3, 3}, 1);
    weights.mutable_data<float>()[4] = INFINITY;
    return Values{m.conv(m.input({1, 16, 24, 24}), m.constant(weights), square_window(3), 1)};
  };
  EXPECT_EQ(side_of(recipe), 0);
  expect_like_ref(recipe);
}

}  // namespace
}  // namespace kiln::testing
