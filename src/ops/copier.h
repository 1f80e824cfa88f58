#pragma once

#include <cstring>

#include "ir/tensor.h"

namespace kiln {

enum class Side : uint8_t { Host, Device };

inline Side side_of(const Tensor& x) { return x.is_on_device() ? Side::Device : Side::Host; }

inline bool same_memory(const Tensor& a, const Tensor& b) {
  if (!a.is_on_device() && !b.is_on_device()) return a.data() == b.data();
  return a.device_memory() == b.device_memory();
}

// Makes and copies tensors, for code that never looks at their elements. This one knows only the
// host's memory; a GPU's stream also knows its device's.
class Copier {
 public:
  virtual ~Copier() = default;

  virtual Tensor allocate(DType dtype, Sizes sizes, Side /*side*/) {
    return {dtype, std::move(sizes)};
  }
  // The offsets count bytes. The host can read its side as soon as this returns.
  virtual void copy(Tensor& to, int64_t to_offset, const Tensor& from, int64_t from_offset,
                    int64_t bytes) {
    std::memcpy(to.mutable_data() + to_offset, from.data() + from_offset, bytes);
  }

  // A copy of as many elements as `sizes` has, from the element `first` on.
  Tensor extract(const Tensor& x, int64_t first, Sizes sizes, Side side) {
    Tensor part = allocate(x.dtype(), std::move(sizes), side);
    copy(part, 0, x, first * size_of(x.dtype()), part.byte_count());
    return part;
  }
  Tensor clone(const Tensor& x, Side side) { return extract(x, 0, x.sizes(), side); }

  // These copy only if they must.
  Tensor on(Side side, const Tensor& x) { return side_of(x) == side ? x : clone(x, side); }
  void make_sole_owner(Tensor& x, Side side) {
    if (side_of(x) != side || !x.is_sole_owner()) x = clone(x, side);
  }
  void move_into(Tensor destination, Tensor& x) {  // which has its type
    if (!same_memory(destination, x)) copy(destination, 0, x, 0, x.byte_count());
    x = std::move(destination);
  }
};

// The first elements of `whole`, which `owner` keeps alive; without an owner, the caller does.
inline Tensor front_of(const Tensor& whole, Sizes sizes, std::shared_ptr<const void> owner) {
  if (!whole.is_on_device())
    return {whole.dtype(), std::move(sizes), whole.data(), std::move(owner)};
  return Tensor::on_device(whole.dtype(), std::move(sizes), {owner, whole.device_memory()});
}

}  // namespace kiln
