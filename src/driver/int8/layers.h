#pragma once

#include <string>
#include <vector>

#include "driver/int8/calibration.h"
#include "ir/graph.h"

namespace kiln::driver {

// A convolution or matrix product of floats with constant, finite weights, outside all regions,
// that is the only product of its source operator.
struct Layer {
  std::string name;  // of that operator's result; the calls of one function share it
  Node* product;
};

// Takes an imported graph, and simplifies it, so that the weights include any batch norm.
std::vector<Layer> simplify_to_layers(Graph& graph);

// Adds the layer again, in f32, as a QDQ file spells it: with u8 for its input, and i8
// for its weights that have a scale for each output channel.
Value quantized_twin(const Layer& layer, Int8Encoding input);

// Takes an imported graph. A layer that the calibration does not know stays as it is.
void apply_calibration(Graph& graph, const Calibration& calibration);

}  // namespace kiln::driver
