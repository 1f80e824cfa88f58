#pragma once

#include "ops/copier.h"

namespace kiln::driver {

// One tensor of a session's state. It may lie in a larger one, which has room for it to grow.
class State {
 public:
  explicit State(Tensor dense) : memory_(std::move(dense)), sizes_(memory_.sizes()) {}

  const Tensor& memory() const { return memory_; }
  const Sizes& sizes() const { return sizes_; }
  bool is_dense() const { return sizes_ == memory_.sizes(); }
  // It has the right type and sizes, but its elements are in order only if this is dense.
  Tensor outline() const { return front_of(memory_, sizes_, nullptr); }
  Tensor copy_to_host(Copier& copier) const { return moved_to(sizes_, copier, Side::Host).memory_; }

  // Makes its memory its own, with these sizes and on this side, unless it is that already.
  void reserve(const Sizes& capacity, Copier& copier, Side side);
  void set_length(int axis, int64_t length) { sizes_[axis] = length; }

 private:
  State moved_to(const Sizes& capacity, Copier& copier, Side side) const;

  Tensor memory_;
  Sizes sizes_;
  bool is_writable_ = false;
};

}  // namespace kiln::driver
