#pragma once

#include <unordered_map>

#include "targets/common/fusion.h"
#include "targets/gpu/source/kernel.h"

namespace kiln::gpu {

// The one emitter of pointwise source: a fusion's values at `width` neighbouring positions along
// one axis of its space, all of which exist. It emits a value when first asked. A copy is a
// position of its own, which knows what the original knew.
class Expression {
 public:
  Expression(Kernel& kernel, const Fusion& fusion, int lane_axis, int width);

  // Further along `axes`, by one row-major index.
  Expression at(const Axes& axes, const Term& index) const;

  const Lanes& operator[](Value value);
  // Supplies what it cannot compute itself: the result of an anchor or a reduction.
  void define(Value value, Lanes lanes) { known_[value] = std::move(lanes); }

  // These read parameters early, so that other work hides the wait.
  void load_constants() { load_parameters(true); }
  void load_inputs() { load_parameters(false); }

  void store(size_t output, const Term& is_wanted = 1);
  void store_all(const Term& is_wanted = 1);

 private:
  struct Shared;

  void load_parameters(bool constants);
  Lanes compute(Value value);
  Lanes apply(const Node& node);
  Lanes gather(const Node& node, int stream);
  Lanes read(const View& view, const Term& stride, const Term& offset, const Term& exists);
  Term lane_stride(const View& view) const;
  int piece_of(const View& view) const;

  std::shared_ptr<const Shared> shared_;
  std::vector<Term> offsets_;  // into each stream, at this position
  std::unordered_map<Value, Lanes> known_;
};

// How many neighbours one thread should take, out of a line of `count`.
int lane_count(const Kernel& k, const Fusion& fusion, const Dim& count);

}  // namespace kiln::gpu
