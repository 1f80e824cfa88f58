#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graphkiln/model.h"

namespace graphkiln {

struct QuantizeOptions {
  // How the range of a layer's input is chosen: "minmax", "percentile", or "mse" for the least
  // squared error.
  std::string estimator = "mse";
  double percentile = 99.99;  // what that estimator keeps, at each end
  // The most that Quantization::error may be. The worst layers stay in float to meet it.
  std::optional<double> max_error;
  std::vector<std::string> operators = {"conv", "matmul"};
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
};

// Runs `model` on typical inputs, and gives another whose convolutions and matmuls take 8-bit
// operands. That has the same inputs, outputs and options, and keeps no hold on the samples.
GRAPHKILN_API Model quantize_int8(const Model& model, std::span<const Values> samples,
                                  const QuantizeOptions& options = {});

// What quantize_int8() found, if it made this model. It is saved with the model.
GRAPHKILN_API std::optional<Quantization> quantization(const Model& model);

}  // namespace graphkiln
