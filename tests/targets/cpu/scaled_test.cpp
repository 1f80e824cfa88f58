#include <cmath>

#include "ops/constant_ops.h"
#include "targets/cpu/harness.h"

#ifdef __x86_64__
namespace kiln::testing {
namespace {

std::vector<Target> scaling_targets(const std::string& config) {
  return preferring(config, /*multiplies_in_i16=*/true);
}

// A product of one input and constant weights.
struct Layer {
  std::vector<InputSize> input;
  Tensor weights;
  int64_t stride = 1;

  Recipe recipe() const {
    return [*this](Model& m) {
      const Value x = m.input(input);
      if (weights.sizes().size() == 2) return Values{m.matmul(x, m.constant(weights))};
      const int64_t size = weights.sizes()[2];
      return Values{m.conv(x, m.constant(weights), square_window(size, stride, size / 2), 1)};
    };
  }

  std::vector<double> exact(const Tensor& x) const {
    return Model(recipe()).run_ref({x})[0].doubles();
  }

  // For each result, the root of the sum of its squared terms. Winograd mixes a filter's taps, so
  // each counts as the largest.
  std::vector<double> magnitudes(const Tensor& x) const {
    const auto squared = [](const Tensor& t) {
      const Tensor wide = evaluated(Cast{DType::F64}, {t});
      return evaluated(Cast{DType::F32}, {evaluated(Pointwise{Fn::Mul}, {wide, wide})});
    };
    Tensor squares = squared(weights);
    if (squares.sizes().size() == 4)
      squares = evaluated(Pool{Reduction::Max, square_window(5, 1, 2)}, {squares});
    std::vector<double> sums = Layer{input, squares, stride}.exact(squared(x));
    for (double& sum : sums) sum = std::sqrt(sum);
    return sums;
  }
};

Tensor random(const Sizes& sizes, int seed = 1) { return random_tensor(DType::F32, sizes, seed); }

bool is_scaled(const Compiled& plan) {
  return std::ranges::any_of(
      plan.profile({{"n", 1}, {"h", 5}, {"w", 5}}),
      [](const StepProfile& step) { return has(step.kernel, "scaled i16"); });
}

// Each error is within `tolerance` of the magnitude of its own terms. What is not finite is the
// same.
void expect_scaled(const Layer& layer, const std::string& config, const Tensors& inputs,
                   double tolerance) {
  for (const Target& target : scaling_targets(config)) {
    const Compiled plan(layer.recipe(), target);
    EXPECT_TRUE(is_scaled(plan)) << target.name;
    for (const Tensor& x : inputs) {
      const std::vector<double> got = plan.run({x})[0].doubles();
      const std::vector<double> wanted = layer.exact(x);
      const std::vector<double> terms = layer.magnitudes(x);
      for (size_t i = 0; i < got.size(); ++i) {
        const bool is_same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
        const bool is_near = std::isfinite(got[i]) && std::isfinite(wanted[i]) &&
                             std::abs(got[i] - wanted[i]) <= tolerance * terms[i];
        ASSERT_TRUE(is_same || is_near)
            << target.name << " at " << i << ": " << got[i] << " for " << wanted[i];
      }
    }
  }
}

// Rounding both operands to f16 errs by 3e-4 of a result's terms on average, and by 5 times that at
// worst.
constexpr double kLikeF16 = 1.5e-3;

TEST(ScaledI16, MultipliesAtAnyDepthWidthAndNumberOfRows) {
  for (const auto& [depth, columns] :
       {std::pair<int64_t, int64_t>{16, 16}, {45, 43}, {512, 32}, {1031, 21}, {4000, 16}}) {
    expect_scaled({{"n", depth}, random({depth, columns})}, "scaled",
                  {random({1, depth}), random({7, depth}), random({205, depth})}, kLikeF16);
  }
}

TEST(ScaledI16, ConvolvesWithPaddingStridesAndFewChannels) {
  expect_scaled({{2, 3, 11, 9}, random({20, 3, 3, 3}), 2}, "scaled", {random({2, 3, 11, 9})},
                kLikeF16);
  expect_scaled({{1, 35, 9, 8}, random({19, 35, 5, 5})}, "scaled", {random({1, 35, 9, 8})},
                kLikeF16);
}

Tensor changed(const Tensor& x, const std::function<double(int64_t index, double value)>& change) {
  std::vector<double> values = x.doubles();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = change(i, values[i]);
  return Tensor::from_doubles(DType::F32, x.sizes(), values);
}

TEST(ScaledI16, CannotOverflowWhenARowIsParallelToAColumn) {
  // Half a step in each operand, in the same direction in all terms of a block of 512.
  constexpr double kAlignedRoundings = 0.5 * 22.7 * (1 / 32700.0 + 1 / 65500.0);
  for (const int64_t depth : {16, 511, 512, 1536}) {
    const Tensor weights =
        changed(random({depth, 16}), [](int64_t i, double) { return i % 2 == 0 ? 0.3 : -0.3; });
    const Tensor rows = changed(random({3, depth}), [&](int64_t i, double) {
      return i < depth ? 7.1 : i == depth ? -5 : 0;
    });
    expect_scaled({{3, depth}, weights}, "scaled", {rows}, kAlignedRoundings * std::sqrt(depth));
  }
}

TEST(ScaledI16, KeepsRowsColumnsAndFeaturesOfAnyUnit) {
  const auto unit = [](int64_t i) { return std::pow(10.0, static_cast<double>(i % 7 - 3)); };
  const Tensor weights = changed(
      random({70, 21}), [&](int64_t i, double w) { return w / unit(i / 21) * unit(i % 21); });
  const Tensor rows = changed(random({14, 70}, 2),
                              [&](int64_t i, double x) { return x * unit(i % 70) * unit(i / 70); });
  expect_scaled({{14, 70}, weights}, "scaled", {rows}, kLikeF16);
}

TEST(ScaledI16, GivesWhatF32GivesForInfinitiesNansAndZeros) {
  for (const int64_t depth : {45, 1100}) {
    const Tensor weights = changed(random({depth, 19}), [](int64_t i, double w) {
      return i % 11 == 0 || i / 19 == 9 ? 0 : i % 13 == 0 ? w * 1e-9 : w;
    });
    const std::map<int64_t, double> specials{{3, HUGE_VAL},
                                             {depth + 4, -HUGE_VAL},
                                             {2 * depth - 1, HUGE_VAL},
                                             {3 * depth, std::nan("")},
                                             {4 * depth + 9, HUGE_VAL}};
    const Tensor rows = changed(random({9, depth}, 2), [&](int64_t i, double x) {
      return specials.contains(i) ? specials.at(i) : i / depth == 6 ? 0 : x;
    });
    expect_scaled({{9, depth}, weights}, "scaled", {rows}, kLikeF16);
  }
}

TEST(ScaledI16, MultipliesRowsWhoseSquaresOverflow) {
  const Layer layer{{7, 600}, random({600, 16})};
  const Tensor x = changed(random({7, 600}, 2), [](int64_t, double value) { return value * 1e25; });
  expect_on(scaling_targets("scaled"), layer.recipe(), {{{x}, Model(layer.recipe()).run_ref({x})}},
            5e-4);
}

TEST(ScaledI16, RunsWinogradWithEachTileAndStride) {
  for (const std::string config : {"winograd 2, scaled", "winograd 4, scaled"}) {
    for (const auto& [channels, stride] :
         {std::pair<int64_t, int64_t>{19, 1}, {300, 1}, {19, 2}, {300, 2}}) {
      const Tensor plain = random({1, channels, 11, 13}, 2);
      const Tensor huge = changed(plain, [](int64_t, double x) { return x * 3e17; });
      const Tensor uneven = changed(plain, [](int64_t i, double x) {
        return i == 20 ? HUGE_VAL : i == 131 ? 1e6 : i % 143 < 39 && i % 13 < 3 ? 0 : x;
      });
      expect_scaled({{"n", channels, "h", "w"}, random({21, channels, 3, 3}), stride}, config,
                    {plain, uneven, huge}, 3 * kLikeF16);
    }
  }
}

TEST(ScaledI16, TakesARoughSiluButNoRoughSigmoid) {
  std::vector<double> values{-HUGE_VAL, HUGE_VAL, std::nan(""), 0, 1e-30, -1e30, 1e30};
  for (int i = -6000; i < 3000; ++i) values.push_back(i * 0.0137);
  const Tensor x = Tensor::from_doubles(DType::F32, {std::ssize(values), 1}, values);
  for (const bool is_silu : {true, false}) {
    const Recipe recipe = [=](Model& m) {
      const Value y = m.matmul(m.input({"n", 1}), filled(m, {1, 8}, 1, DType::F32));
      const Value gate = m.pointwise(Fn::Sigmoid, {y});
      return Values{is_silu ? m.pointwise(Fn::Mul, {y, gate}) : gate};
    };
    for (const Target& target : scaling_targets("none")) {
      expect_each_close(Compiled(recipe, target).run({x}), {{x}, Model(recipe).run_ref({x})},
                        is_silu ? 1e-4 : 5e-7);
    }
  }
}

bool chooses_scaling(const Layer& layer, const std::string& preferred = "none") {
  return is_scaled(Compiled(layer.recipe(), scaling_targets(preferred)[1]));
}

TEST(ScaledI16, IsChosenOnlyWhereItIsPermittedAndQuicker) {
  const Layer large{{64, 256}, random({256, 256})};
  EXPECT_TRUE(chooses_scaling(large));
  EXPECT_FALSE(is_scaled(Compiled(large.recipe())));
  EXPECT_FALSE(chooses_scaling({{600, 16}, random({16, 16})}));
}

TEST(ScaledI16, IsTunedApartFromF32) {
  const Recipe recipe = Layer{{64, 256}, random({256, 256})}.recipe();
  cpu::Options options;
  const std::string in_f32 = Compiled(recipe, on_cpu(options)).profile()[0].layer;
  options.machine.multiplies_in_i16 = true;
  EXPECT_NE(Compiled(recipe, on_cpu(options)).profile()[0].layer, in_f32);
}

TEST(ScaledI16, LeavesWeightsAloneThatCountOrPickOrAreNotFinite) {
  const auto scales = [](const std::function<double(int64_t, double)>& change) {
    return chooses_scaling({{64, 64}, changed(random({64, 64}), change)}, "scaled");
  };
  EXPECT_FALSE(scales([](int64_t, double w) { return std::round(w * 9); }));
  EXPECT_FALSE(scales([](int64_t i, double w) { return i % 65 == 0 ? w : 0; }));
  for (const double odd : {1e30, HUGE_VAL, std::nan("")}) {
    EXPECT_FALSE(scales([&](int64_t i, double w) { return i == 100 ? odd : w; }));
  }
  EXPECT_TRUE(scales([](int64_t i, double w) { return i % 3 == 0 || i < 640 ? 0 : w; }));
}

}  // namespace
}  // namespace kiln::testing
#endif
