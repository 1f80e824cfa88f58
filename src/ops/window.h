#pragma once

#include "ir/op.h"
#include "ops/reduce.h"

// Primitives that slide a window over the spatial axes of [batch, channels, spatial...].
namespace kiln {

// Each member has one entry for each spatial axis. No padding is negative.
struct Window {
  Sizes size;
  Sizes stride;
  Sizes dilation;
  Shape pad_before;
  Shape pad_after;

  int rank() const { return static_cast<int>(size.size()); }
  int64_t extent(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  // How many whole windows fit along spatial axis `axis` of the padded input.
  Dim output_size(int axis, const Dim& input_size) const;
  void fields(Fields& f) const;
};

// Inputs: the data, and weights [output channels, channels / groups, window size...] of the same
// type. Padding is zero. A bias is an Add, which targets fuse.
struct Conv {
  Window window;
  int64_t groups;
  // Each sum must be taken term by term, so that equal windows give equal results.
  bool is_direct = false;

  static constexpr std::string_view kName = "conv";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Padding is the reduction's identity. An average is a Sum and a product.
struct Pool {
  Reduction reduction;
  Window window;

  static constexpr std::string_view kName = "pool";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
