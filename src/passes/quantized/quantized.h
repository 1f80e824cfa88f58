#pragma once

#include "ops/builder.h"

// The rewrite of a quantised graph into one that computes on its 8-bit values.
namespace kiln {

// It comes before expand_to_kernels(), which spells in f32 whatever this leaves.
void compute_in_int8(Graph& graph);

// Makes a WeightOnlyMatMul of each MatMul of floats whose right operand is a dequantised constant,
// if a block is a whole column or a multiple of `block_multiple`. compute_in_int8() includes it.
void keep_weights_quantized(Graph& graph, int64_t block_multiple = 1);

// Gives each user of a DequantizeBytes one of its own, so that quantised values are what passes
// between kernels. Comes after the last rule, since rules would merge them again.
void repeat_dequantizing(Graph& graph);

// The rules of compute_in_int8().

// Moves a Dequantize below what only moves or picks elements, and a Quantize above it.
Value sink_dequantize(Node& node, Builder& b);
Value lift_quantize(Node& node, Builder& b);
// A Conv or a MatMul of quantised values, whether they are dequantised or only centred.
Value multiply_in_integers(Node& node, Builder& b);
// A Quantize of such a product, with its division in the product's scale.
Value requantize_product(Node& node, Builder& b);
// A Quantize of any function of one tensor of quantised values.
Value tabulate(Node& node, Builder& b);

}  // namespace kiln
