#pragma once

#include "ir/tensor.h"

namespace kiln::driver {

// One tensor of a session's state. It may lie in a larger one, which has room for it to grow.
class State {
 public:
  explicit State(Tensor dense) : memory_(std::move(dense)), sizes_(memory_.sizes()) {}

  const Tensor& memory() const { return memory_; }
  const Sizes& sizes() const { return sizes_; }
  bool is_dense() const { return sizes_ == memory_.sizes(); }
  // It has the right type and sizes, but its elements are in order only if this is dense.
  Tensor outline() const { return {memory_.dtype(), sizes_, memory_.data(), nullptr}; }
  Tensor copy() const { return moved_to(sizes_).memory_; }

  // Makes its memory its own, with these sizes, unless it is that already.
  void reserve(const Sizes& capacity);
  void set_length(int axis, int64_t length) { sizes_[axis] = length; }

 private:
  State moved_to(const Sizes& capacity) const;

  Tensor memory_;
  Sizes sizes_;
  bool is_writable_ = false;
};

}  // namespace kiln::driver
