#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graphkiln/model.h"

namespace graphkiln {

struct QuantizeOptions {
  // How the range of a layer's input is chosen: "minmax", "percentile", or "mse" for the least
  // squared error.
  std::string estimator = "mse";
  double percentile = 99.99;  // what that estimator keeps, at each end
  // The most that Quantization::error may be. The worst layers stay in float to meet it. With
  // std::nullopt there is no such budget.
  std::optional<double> max_error = 0.1;
  std::vector<std::string> operators = {"conv", "matmul"};
  // Called on the caller's thread before each step, with what it is and how many of its kind are
  // done. `steps` is the most that there will be, or 0 if they are not counted.
  std::function<void(std::string_view activity, int64_t done, int64_t steps)> on_progress;
  std::function<bool()> should_stop;  // as in RunOptions
};

// An error is the root mean square of the difference from f32 on the samples, as a share of that of
// the values in f32.
struct Quantization {
  struct Layer {
    std::string name;  // of its result, in the source model
    double error;      // of that result in int8, given an exact input
    bool is_int8;
  };

  double error;               // of the model's worst output
  std::vector<Layer> layers;  // the worst first
  // For the user: how many layers stayed in float and why, and which outputs the samples do not
  // test. It is empty if there is nothing to tell, and is not saved.
  std::string note;
};

// Runs `model` on typical inputs, and gives another whose convolutions and matmuls take 8-bit
// operands. That has the same inputs, outputs and options, and keeps no hold on the samples.
GRAPHKILN_API Model quantize_int8(const Model& model, std::span<const Values> samples,
                                  const QuantizeOptions& options = {});

// What quantize_int8() found, if it made this model. It is saved with the model.
GRAPHKILN_API std::optional<Quantization> quantization(const Model& model);

}  // namespace graphkiln
