#pragma once

#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// A fusion of pointwise ops, gathers, and any number of reductions over one set of axes: a copy,
// an activation, a resize, a softmax, a norm. It makes one pass over each row for each reduction
// that waits for another. The config is the part that each axis plays.
struct LoopsConfig {
  Axes reduced;
  Axes outer;   // a region has one position along these,
  Axes inner;   // loops over these,
  Axes vector;  // and covers a chunk of these with its lanes
  bool reduces_lanes = false;
  std::optional<int64_t> chunk;  // all, if there is none
  // The one reduction keeps a long chunk of totals in scratch, so that memory is read in order.
  bool streams = false;

  static constexpr std::string_view kName = "loops";
  void fields(Fields& f) const;
  AnyEmitter emitter(Kernel& k) const;
};

// `order` is the best in which to walk the axes, outermost first.
LoopsConfig choose_loops(const Fusion& fusion, const Axes& order, const Machine& machine);

}  // namespace kiln::cpu
