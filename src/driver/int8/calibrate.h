#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "driver/int8/calibration.h"
#include "driver/model.h"

namespace kiln::driver {

enum class Estimator : uint8_t { MinMax, Percentile, LeastError };

struct Recipe {
  Estimator estimator;
  double percentile;
  std::optional<double> max_error;
  bool convolutions;
  bool matmuls;
  std::function<void(std::string_view activity, int64_t done, int64_t steps)> on_progress;
};

using Samples = std::vector<Flattened<Tensor>>;

std::vector<std::string> worst_first(const Calibration& calibration);  // the layers' names

// Throws unless the model takes these inputs, and they hold numbers, all of them finite.
void check_sample(const Ports& inputs, const Flattened<Tensor>& sample);

// Measures the model's source in f32, on its own target, whatever calibration it has already. The
// samples have passed check_sample().
Calibration calibrate(const Model& model, const Samples& samples, const Recipe& recipe);

}  // namespace kiln::driver
