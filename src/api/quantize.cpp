#include <algorithm>

#include "api/boundary.h"
#include "api/debug.h"
#include "base/stop.h"
#include "driver/int8/calibrate.h"

namespace graphkiln {
namespace {

namespace driver = kiln::driver;
using kiln::fail;

driver::Estimator parse_estimator(const std::string& name) {
  if (name == "minmax") return driver::Estimator::MinMax;
  if (name == "percentile") return driver::Estimator::Percentile;
  if (name == "mse") return driver::Estimator::LeastError;
  fail("there is no estimator \"{}\"; use minmax, percentile or mse", name);
}

driver::Recipe to_recipe(const QuantizeOptions& options) {
  const auto& [estimator, percentile, max_error, operators, on_progress, should_stop] = options;
  if (!(percentile > 50 && percentile <= 100)) {
    fail("the percentile must be above 50 and at most 100, not {}", percentile);
  }
  if (max_error && !(*max_error >= 0)) {
    fail("the most error must be 0 or more, such as 0.05 for 5%, not {}", *max_error);
  }
  if (operators.empty()) fail("there are no operators to quantise; name conv, matmul or both");
  for (const std::string& name : operators) {
    if (name == "conv" || name == "matmul") continue;
    fail("operator \"{}\" cannot be quantised; name conv, matmul or both", name);
  }
  return {.estimator = parse_estimator(estimator),
          .percentile = percentile,
          .max_error = max_error,
          .convolutions = std::ranges::count(operators, "conv") > 0,
          .matmuls = std::ranges::count(operators, "matmul") > 0,
          .on_progress = on_progress ? on_progress : [](auto...) {}};
}

kiln::Flattened<kiln::Tensor> to_sample(const driver::Model& model, const Values& values) {
  if (location_of(values).device) fail("it is on a CUDA device; copy it to the host");
  kiln::Flattened<kiln::Tensor> sample = in_order(model.inputs(), values);
  driver::check_sample(model.inputs(), sample);
  return sample;
}

}  // namespace

Model quantize_int8(const Model& model, std::span<const Values> samples,
                    const QuantizeOptions& options) {
  const auto& exact = detail::Access::unwrap(model);
  return guarded(exact.label, [&] {
    const driver::Recipe recipe = to_recipe(options);
    const kiln::StopScope stop(std::nullopt, options.should_stop);
    driver::Samples checked;
    for (const Values& values : samples) {
      kiln::check_stop();
      checked.push_back(
          kiln::with_context([&] { return kiln::format("sample {}", checked.size()); },
                             [&] { return to_sample(exact.model, values); }));
    }
    driver::Options internal = to_internal(exact.options);
    const kiln::BudgetScope memory(new_budget(exact.options));
    internal.calibration = driver::calibrate(exact.model, checked, recipe);
    recipe.on_progress("compiling", 0, 0);
    return detail::Access::wrap(exact.label, exact.model.files(), exact.options,
                                std::move(internal));
  });
}

std::optional<Quantization> quantization(const Model& model) {
  const auto& calibration = detail::Access::unwrap(model).model.options().calibration;
  if (!calibration) return std::nullopt;
  Quantization report{.error = calibration->error, .note = calibration->note};
  for (const std::string& name : driver::worst_first(*calibration)) {
    const driver::LayerCalibration& layer = calibration->layers.at(name);
    report.layers.push_back({name, layer.error, layer.is_int8});
  }
  return report;
}

void debug::check_sample(const Model& model, const Values& sample, const std::string& label) {
  guarded(label, [&] { to_sample(detail::Access::unwrap(model).model, sample); });
}

}  // namespace graphkiln
