#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  for (const double value : tensor.doubles()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

// Rounding is relative to the terms of a sum. The largest of many results shows their scale, but a
// few results may all have cancelled, and random terms reach 1.
double allowance_for_halves(const Tensor& expected) {
  constexpr double kFourRoundings = 4 * 0x1p-11;
  if (expected.dtype() != DType::F32 && !is_half(expected.dtype())) return 0;
  const double largest = largest_finite(expected);
  const bool may_have_cancelled = expected.count() < 16 && largest > 0 && largest < 1;
  return kFourRoundings / (may_have_cancelled ? largest : 1);
}

// If result `index` is a comparison, its two operands, each with the shape of the result.
Tensors compared_operands(const Recipe& recipe, size_t index, const Tensors& inputs) {
  const Model model([&](Model& m) {
    const Value result = recipe(m)[index];
    const auto* op = result.made_by<Pointwise>();
    Values operands;
    if (op != nullptr && (op->fn == Fn::Equal || op->fn == Fn::Less || op->fn == Fn::LessEqual)) {
      for (const Value x : result.node()->inputs())
        operands.push_back(m.broadcast(x, result.shape()));
    }
    return operands;
  });
  return model.run_ref(inputs);
}

// A boolean may differ only where the operands of its comparison are within their allowance.
void expect_same_but_for_ties(const Tensor& actual, const Tensor& expected,
                              const Tensors& operands) {
  if (operands.empty()) {
    EXPECT_TRUE(is_close(actual, expected));
    return;
  }
  double margin = 0;
  for (const Tensor& x : operands) margin += allowance_for_halves(x) * largest_finite(x);
  const std::vector<double> left = operands[0].doubles();
  const std::vector<double> right = operands[1].doubles();
  const std::vector<double> got = actual.doubles();
  std::vector<double> wanted = expected.doubles();
  ASSERT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::abs(left[i] - right[i]) < margin) wanted[i] = got[i];
  }
  EXPECT_TRUE(is_close(actual, Tensor::from_doubles(DType::Bool, expected.sizes(), wanted)));
}

void expect_close_in_halves(const Tensors& actual, const Recipe& recipe, const Example& example,
                            double tolerance) {
  const auto& [inputs, expected] = example;
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE(format("in result {}", i));
    if (expected[i].dtype() == DType::Bool) {
      expect_same_but_for_ties(actual[i], expected[i], compared_operands(recipe, i, inputs));
    } else {
      EXPECT_TRUE(is_close(actual[i], expected[i], tolerance + allowance_for_halves(expected[i])));
    }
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
    const bool is_skipped = step.kernel.ends_with("[matvec]") && step.flops == 0;
    return is_skipped || step.kernel == "upload" || step.kernel == "download";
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
        expect_close_in_halves(results, recipe, examples[i], tolerance);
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
      // Denormals have fewer digits.
      const double spacing = tolerance > 0 && expected[i].dtype() == DType::F32 ? 0x1p-149 : 0;
      ASSERT_TRUE(std::isfinite(wanted[j]) &&
                  std::abs(got[j] - wanted[j]) <= tolerance * std::abs(wanted[j]) + spacing)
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
