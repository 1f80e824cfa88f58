#pragma once

#include "compose/expr.h"
#include "ops/block_matmul.h"

// Constant weights in the layout of a BlockMatMul. Equal weights give one tensor, so an embedding
// and the head of a language model share theirs.
namespace kiln {

// These take a constant with a row for each column of the product.
Value grouped_words(Builder& b, Value bytes);
Value grouped_scales(Builder& b, Value scales);  // in the narrowest type that is exact
Value grouped_zero_points(Builder& b, Value zero_points);

// Some of those rows again, as [indices..., length]. No index is negative.
Expr take_grouped(const Expr& indices, Value grouped);

// The rows as a BlockMatMul rounds them, with zeros to fill the last block.
Expr rounded_in_blocks(const Expr& x, int64_t block, const Dim& blocks);

// A BlockMatMul without an epsilon, spelled in floats.
Value spell_block_matmul(Builder& b, const BlockMatMul& op, const Values& inputs);

}  // namespace kiln
