#pragma once

#include "ops/builder.h"

namespace kiln {

// Makes an Attention of whatever spells one, in regions too. Then it spells out again those for
// which a target has no kernel: their heads vary in width, or are wider than `widest`.
void fuse_attention(Graph& graph, int64_t widest);

// The rules of fuse_attention().

// A MatMul of a softmax of scores, as exporters write it.
Value recognise_attention(Node& node, Builder& b);
// Moves numbers by which the queries or the keys are multiplied into the scale.
Value absorb_scales(Node& node, Builder& b);
// Reads keys and values as they were before each head was repeated.
Value share_heads(Node& node, Builder& b);
// Takes the edits apart, so that no tensor need have the size of the scores: a bias of 0 or one
// other value is a mask, and a mask that compares positions is a range.
Value simplify_masks(Node& node, Builder& b);

}  // namespace kiln
