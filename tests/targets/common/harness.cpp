#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

// Rounding is relative to the terms of a sum. The largest of many results shows their scale, but a
// few results may all have cancelled, and random terms reach 1.
double allowance_for_halves(const Tensor& expected) {
  constexpr double kFourRoundings = 4 * 0x1p-11;
  if (expected.dtype() != DType::F32 && !is_half(expected.dtype())) return 0;
  double largest = 0;
  for (const double value : expected.doubles()) largest = std::max(largest, std::abs(value));
  const bool may_have_cancelled = expected.count() < 16 && largest > 0 && largest < 1;
  return kFourRoundings / (may_have_cancelled ? largest : 1);
}

void expect_close_in_halves(const Tensors& actual, const Tensors& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (expected[i].dtype() == DType::Bool) continue;
    EXPECT_TRUE(is_close(actual[i], expected[i], tolerance + allowance_for_halves(expected[i])))
        << "in result " << i;
  }
}

}  // namespace

std::vector<Target> full_precision_targets() {
  std::vector<Target> targets = every_target();
  std::erase_if(targets, [](const Target& target) { return target.uses_halves; });
  return targets;
}

Compiled::Compiled(const Recipe& recipe, const Target& target)
    : model_(recipe), plan_(target.compile(model_.take_graph())) {}

Profile Compiled::profile(const SymbolValues& symbols) const {
  Profile profile;
  model_.run(*plan_, model_.random_inputs(symbols), &profile);
  return profile;
}

std::string Compiled::steps(const SymbolValues& symbols) const {
  Profile steps = profile(symbols);
  std::erase_if(steps, [](const StepProfile& step) {
    return step.kernel == "upload" || step.kernel == "download";
  });
  return join(
      steps, [](const StepProfile& step) { return step.kernel.substr(0, step.kernel.find(" [")); },
      " | ");
}

std::vector<Example> random_examples(const Recipe& recipe, const std::vector<SymbolValues>& sizes) {
  const Model oracle(recipe);
  std::vector<Example> examples;
  for (const SymbolValues& symbols : sizes) {
    const Tensors inputs = oracle.random_inputs(symbols);
    examples.push_back({inputs, oracle.run_ref(inputs)});
  }
  return examples;
}

void expect_on(const std::vector<Target>& targets, const Recipe& recipe,
               const std::vector<Example>& examples, double tolerance) {
  for (const Target& target : targets) {
    const Compiled compiled(recipe, target);
    for (size_t i = 0; i < examples.size(); ++i) {
      SCOPED_TRACE(format("in run {} on {}", i, target.name));
      const Tensors results = compiled.run(examples[i].inputs);
      if (target.uses_halves) {
        expect_close_in_halves(results, examples[i].expected, tolerance);
      } else {
        EXPECT_TRUE(is_close(results, examples[i].expected, tolerance));
      }
    }
  }
}

void expect_like_ref(const Recipe& recipe, const std::vector<SymbolValues>& sizes,
                     double tolerance) {
  expect_everywhere(recipe, random_examples(recipe, sizes), tolerance);
}

void expect_like_ref_on(const Recipe& recipe, const Tensors& inputs, double tolerance) {
  expect_everywhere(recipe, {{inputs, Model(recipe).run_ref(inputs)}}, tolerance);
}

void expect_each_close(const Tensors& actual, const Example& example, double tolerance) {
  const auto& [inputs, expected] = example;
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::vector<double> got = actual[i].doubles();
    const std::vector<double> wanted = expected[i].doubles();
    for (size_t j = 0; j < got.size(); ++j) {
      if (got[j] == wanted[j] || (std::isnan(got[j]) && std::isnan(wanted[j]))) continue;
      constexpr double kFlushed = 2e-38;
      ASSERT_TRUE(std::isfinite(wanted[j]) &&
                  std::abs(got[j] - wanted[j]) <= tolerance * std::abs(wanted[j]) + kFlushed)
          << "result " << i << " at " << inputs[0].doubles()[j] << " is " << got[j] << ", not "
          << wanted[j];
    }
    if (!is_float(expected[i].dtype())) EXPECT_TRUE(same_bits(actual[i], expected[i]));
  }
}

Value softmax(Model& m, Value x, const Axes& axes) {
  const Value shifted = m.pointwise(Fn::Sub, {x, m.reduce(Reduction::Max, x, axes)});
  const Value e = m.pointwise(Fn::Exp, {shifted});
  const Value sum = m.reduce(Reduction::Sum, e, axes);
  return m.pointwise(Fn::Mul, {e, m.pointwise(Fn::Div, {m.scalar(x.dtype(), 1), sum})});
}

}  // namespace kiln::testing
