#pragma once

#include "import/tflite/node.h"

// What dense layers and convolutions share.
namespace kiln::tflite {

// The places of a layer's operands among a node's inputs.
struct Layer {
  size_t input = 0;
  size_t weights = 1;
  size_t bias = 2;
};

// As real numbers, or null. A bias of integers counts in the steps of the layer's sums.
Value bias_of(const Node& node, Builder& b, const Layer& layer = {});

// `sums` with that bias on `axis`.
Value add_bias(const Node& node, const Expr& sums, int axis);

// Whether the layer has 8-bit weights but a float input, which is quantised in each run.
bool has_dynamic_range(const Node& node);

}  // namespace kiln::tflite
