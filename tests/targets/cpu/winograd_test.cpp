#include <deque>

#include "ops/constant_ops.h"
#include "ops/integer_ops.h"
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

std::vector<Target> with_side(int side) { return preferring(format("winograd {}", side)); }

TEST(Winograd, TakesAStrideOfTwo) {
  for (const Window& window :
       {square_window(3, 2, 1), Window{{3, 3}, {2, 2}, {1, 1}, {0, 2}, {1, 0}}}) {
    const Recipe recipe = layer({"n", 19, "h", "w"}, 43, window);
    EXPECT_EQ(side_of(recipe), 4);
    const std::vector<SymbolValues> sizes{{{"n", 1}, {"h", 3}, {"w", 3}},
                                          {{"n", 3}, {"h", 14}, {"w", 9}},
                                          {{"n", 1}, {"h", 32}, {"w", 41}}};
    expect_like_ref(recipe, sizes);
    expect_on(with_side(2), recipe, random_examples(recipe, sizes));
  }
}

Recipe filter_of_one_axis(int64_t taps, int64_t dilation, int64_t stride = 1) {
  return [=](Model& m) {
    const Window window{{taps}, {stride}, {dilation}, {(taps - 1) * dilation - 1}, {1}};
    const Value y = m.conv(m.input({"n", 35, "w"}), m.weights({43, 35, taps}), window, 1);
    return Values{m.pointwise(Fn::Add, {y, m.weights({43, 1})})};
  };
}

TEST(Winograd, TakesLongFiltersOfOneAxis) {
  for (const auto& [taps, dilation] : {std::pair{5, 1}, {7, 3}, {9, 2}, {11, 5}, {24, 1}}) {
    const Recipe recipe = filter_of_one_axis(taps, dilation);
    EXPECT_EQ(side_of(recipe), 4);
    std::vector<Example> examples = random_examples(
        recipe, {{{"n", 1}, {"w", 1}}, {{"n", 2}, {"w", 22}}, {{"n", 1}, {"w", 200}}});
    // The taps that fill up the last line must not meet these.
    Tensor x = random_tensor(DType::F32, {1, 35, 200}, 2);
    x.mutable_data<float>()[70] = INFINITY;
    x.mutable_data<float>()[371] = NAN;
    examples.push_back({{x}, Model(recipe).run_ref({x})});
    expect_everywhere(recipe, examples, 1e-5);
    expect_on(preferring("winograd 4, scaled", /*multiplies_in_i16=*/true), recipe, examples, 1e-3);
  }
  EXPECT_EQ(side_of(filter_of_one_axis(3, 1)), 0);
  EXPECT_EQ(side_of(filter_of_one_axis(7, 1, 2)), 0);
}

TEST(Winograd, LeavesTinyMapsOfAWideLayerToADirectKernel) {
  const Recipe recipe = layer({"n", 512, "h", "w"}, 512, square_window(3, 1, 1));
  const Compiled plan(recipe);
  const auto takes_winograd = [&](int64_t side) {
    return std::ranges::any_of(
        plan.profile({{"n", 1}, {"h", side}, {"w", side}}),
        [](const StepProfile& step) { return has(step.kernel, "winograd") && step.flops > 0; });
  };
  EXPECT_FALSE(takes_winograd(2));
  EXPECT_TRUE(takes_winograd(7));
  for (const auto& [inputs, expected] :
       random_examples(recipe, {{{"n", 1}, {"h", 1}, {"w", 2}}, {{"n", 1}, {"h", 1}, {"w", 37}}})) {
    EXPECT_TRUE(is_close(plan.run(inputs), expected));
  }
}

TEST(Winograd, SpoilsOnlyWhatADirectConvolutionWould) {
  const auto pruned_layer = [](const Sizes& input, int64_t stride = 1) -> Recipe {
    return [=](Model& m) {
      Tensor weights = random_tensor(DType::F32, {input[1] + 3, input[1], 3, 3}, 1);
      for (int64_t i = 0; i < weights.count(); i += 7) weights.mutable_data<float>()[i] = 0;
      const Value x = m.input({input[0], input[1], input[2], input[3]});
      return Values{m.conv(x, m.constant(weights), square_window(3, stride, 1), 1)};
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
    const Recipe strided = pruned_layer(sizes, 2);
    expect_on(with_side(side), strided, {{{x}, Model(strided).run_ref({x})}});
  }
}

TEST(Winograd, LeavesOtherConvolutionsAlone) {
  EXPECT_EQ(side_of(layer({1, 32, 24, 24}, 32, square_window(3, 3, 1))), 0);
  EXPECT_EQ(side_of(layer({1, 32, 24, 24}, 32, {{3, 3}, {1, 2}, {1, 1}, {0, 0}, {0, 0}})), 0);
  EXPECT_EQ(side_of(layer({1, 32, 24, 24}, 32, {{3, 3}, {1, 1}, {2, 2}, {0, 0}, {0, 0}})), 0);
  EXPECT_EQ(side_of(layer({1, 3, 24, 24}, 32, square_window(3, 1, 1))), 0);
  EXPECT_EQ(side_of(layer({1, 64, 3, 3}, 64, square_window(3))), 0);
}

// A value for each element of a tensor of four axes.
using Pattern = std::function<double(const Sizes& at, double random)>;

Tensor patterned(const Sizes& sizes, const Pattern& pattern) {
  std::vector<double> values = random_tensor(DType::F32, sizes, sizes[0]).doubles();
  const Sizes strides = row_major_strides(sizes);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    Sizes at(sizes.size());
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = i / strides[axis] % sizes[axis];
    values[i] = pattern(at, values[i]);
  }
  return Tensor::from_doubles(DType::F32, sizes, values);
}

Tensor magnitudes(const Tensor& tensor) { return evaluated(Pointwise{Fn::Abs}, {tensor}); }

Recipe layer_with(const Tensor& weights, const std::vector<InputSize>& input, int64_t stride = 1) {
  return [=](Model& m) {
    return Values{m.conv(m.input(input), m.constant(weights), square_window(3, stride, 1), 1)};
  };
}

// Each error must be small beside its own window's pixels, each times the largest of its channel's
// nine weights. So it is 0 for a window of zeros.
void expect_local_errors(const Tensor& weights, const std::vector<InputSize>& input,
                         const Tensors& images, int64_t stride = 1,
                         const std::vector<Target>& targets = every_target()) {
  const Recipe recipe = layer_with(weights, input, stride);
  const Tensor peaks =
      evaluated(Pool{Reduction::Max, square_window(5, 1, 2)}, {magnitudes(weights)});
  const Model sizes_of_terms(layer_with(peaks, input, stride));
  std::deque<Compiled> plans;
  for (const Target& target : targets) plans.emplace_back(recipe, target);
  for (size_t image = 0; image < images.size(); ++image) {
    const std::vector<double> wanted = Model(recipe).run_ref({images[image]})[0].doubles();
    const std::vector<double> terms =
        sizes_of_terms.run_ref({magnitudes(images[image])})[0].doubles();
    for (const Compiled& plan : plans) {
      const std::vector<double> got = plan.run({images[image]})[0].doubles();
      for (size_t i = 0; i < got.size(); ++i) {
        ASSERT_LE(std::abs(got[i] - wanted[i]), 2e-6 * terms[i])
            << "image " << image << " at " << i;
      }
    }
  }
}

Tensors uneven_images(const Sizes& sizes) {
  Tensors images;
  for (const double peak : {1e2, 1e4, 1e6, 1e30}) {
    images.push_back(patterned(sizes, [&](const Sizes& at, double x) {
      return at[1] == at[2] % sizes[1] && at[2] % 7 == 3 && at[3] % 7 == at[2] / 7 ? peak : x;
    }));
  }
  for (const double scale : {1.0, 1e-24}) {  // holes, where squares do and do not vanish
    images.push_back(patterned(sizes, [&](const Sizes& at, double x) {
      return at[2] % 5 < 3 && at[3] % 5 < 3 ? 0 : x * scale;
    }));
  }
  for (const double slope : {1.5, 2.0, 2.5, 4.0}) {
    images.push_back(patterned(sizes, [&](const Sizes& at, double x) {
      return x * std::pow(slope, -static_cast<double>(at[3]));
    }));
  }
  return images;
}

TEST(Winograd, KeepsEachErrorWithinItsOwnWindow) {
  const Tensor weights = random_tensor(DType::F32, {21, 19, 3, 3}, 1);
  EXPECT_EQ(side_of(layer_with(weights, {"n", 19, "h", "w"})), 4);
  Tensors images = uneven_images({2, 19, 21, 22});
  images.push_back(uneven_images({1, 19, 7, 8})[2]);
  expect_local_errors(weights, {"n", 19, "h", "w"}, images);
  for (const int side : {2, 4})
    expect_local_errors(weights, {"n", 19, "h", "w"}, images, 2, with_side(side));

  const Tensor larger = random_tensor(DType::F32, {64, 64, 3, 3}, 1);
  EXPECT_EQ(side_of(layer_with(larger, {1, 64, 7, 7})), 2);
  expect_local_errors(larger, {1, 64, 7, 7}, uneven_images({1, 64, 7, 7}));
}

TEST(Winograd, SeesPastALargeChannelThatTheFiltersHardlyRead) {
  const Tensor weights = patterned(
      {16, 16, 3, 3}, [](const Sizes& at, double w) { return at[1] == 0 ? w * 1e-8 : w; });
  const Tensor image = patterned({1, 16, 16, 16}, [](const Sizes& at, double x) {
    return at[1] == 0 || at == Sizes{0, 5, 6, 6} ? 1e7 : x;
  });
  EXPECT_EQ(side_of(layer_with(weights, {1, 16, 16, 16})), 4);
  expect_local_errors(weights, {1, 16, 16, 16}, {image});
}

TEST(Winograd, LeavesFiltersAloneThatCountOrBlurOrSkipOrOverflow) {
  const auto side_for = [](const Pattern& pattern) {
    return side_of(layer_with(patterned({16, 16, 3, 3}, pattern), {1, 16, 24, 24}));
  };
  EXPECT_EQ(side_for([](const Sizes&, double w) { return std::round(w * 9); }), 0);
  EXPECT_EQ(side_for([](const Sizes&, double w) { return std::round(w * 9) / 16; }), 0);
  EXPECT_EQ(side_for([](const Sizes&, double w) { return std::abs(w); }), 0);
  EXPECT_EQ(side_for([](const Sizes& at, double w) { return at[0] == at[1] ? w : 0; }), 0);
  EXPECT_EQ(side_for([](const Sizes& at, double w) { return at[2] + at[3] == 4 ? 0 : w; }), 0);
  for (const double odd : {1e30, HUGE_VAL, std::nan("")}) {
    EXPECT_EQ(side_for([&](const Sizes& at, double w) { return at == Sizes(4, 1) ? odd : w; }), 0);
  }
  // Pruned weights, dead filters and dead channels are ordinary.
  EXPECT_EQ(side_for([](const Sizes&, double w) { return std::abs(w) < 0.5 ? 0 : w; }), 4);
  EXPECT_EQ(side_for([](const Sizes& at, double w) { return at[0] < 8 || at[1] < 8 ? 0 : w; }), 4);
}

TEST(Winograd, LeavesAResultThatIsComparedAlone) {
  const Recipe recipe = [](Model& m) {
    const Value y = layer({1, 32, 24, 28}, 32, square_window(3, 1, 1))(m)[0];
    return Values{m.pointwise(Fn::Equal, {y, m.pool(Reduction::Max, y, square_window(3, 1, 1))})};
  };
  EXPECT_EQ(side_of(recipe), 0);
  expect_like_ref_on(recipe,
                     {patterned({1, 32, 24, 28}, [](const Sizes&, double) { return 0.3; })});
}

}  // namespace
}  // namespace kiln::testing
