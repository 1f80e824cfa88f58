#pragma once

#include "ops/builder.h"

// The rewrite of a quantised graph into one that computes on its 8-bit codes.
namespace kiln {

// It comes before expand_to_kernels(), which spells in f32 whatever this leaves.
void compute_on_codes(Graph& graph);

// Gives each user of a FromCodes one of its own, so that codes are what passes between kernels.
// Comes after the last rule, since rules would merge them again.
void repeat_dequantizing(Graph& graph);

// The rules of compute_on_codes().

// Moves a Dequantize below what only moves or picks elements, and a Quantize above it.
Value sink_dequantize(Node& node, Builder& b);
Value lift_quantize(Node& node, Builder& b);
// A Conv or a MatMul of codes, whether they are dequantised or only centred.
Value multiply_codes(Node& node, Builder& b);
// A Quantize of such a product, with its division in the product's scale.
Value requantize_product(Node& node, Builder& b);
// A Quantize of any function of one tensor of codes.
Value tabulate(Node& node, Builder& b);
// A MatMul of floats whose right operand is a dequantised constant.
Value keep_weights_coded(Node& node, Builder& b);

}  // namespace kiln
