#pragma once

#include "compose/expr.h"
#include "import/tf/node.h"

namespace kiln::tf {

// Where a node's `data_format` puts the channels. The primitives have them first, and the
// transpositions between one node and the next cancel.
class Layout {
 public:
  // The node's tensors have so many spatial axes.
  Layout(const Node& node, Builder& b, int spatial_rank);

  Expr channels_first(Value x) const;  // checks the rank
  Value declared(Value channels_first) const;

  // Of a list with an entry for each axis.
  Shape channels_first(std::string_view name, Shape list) const;
  // The same without the entries for the batch and the channels, which must be `neutral`.
  Sizes spatial(std::string_view name, const Sizes& list, int64_t neutral = 1) const;

 private:
  Builder& b_;
  int rank_;
  bool channels_last_;
};

}  // namespace kiln::tf
