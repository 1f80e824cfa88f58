#include "driver/state.h"

#include "ops/walk.h"

namespace kiln::driver {
namespace {

// Between dense tensors, of which a box that starts at their first elements is copied.
void copy_front(Copier& copier, const Sizes& box, const Tensor& from, Tensor& to) {
  const Placement source = dense(from.sizes());
  const Placement target = dense(to.sizes());
  if (!to.is_on_device()) return copy_box(box, copier.on(Side::Host, from), source, to, target);
  const int64_t size = size_of(to.dtype());
  for (Walk walk(box, {source, target}); !walk.done(); walk.next()) {
    const int64_t piece = walk.stride(0) == 1 && walk.stride(1) == 1 ? walk.length() : 1;
    for (int64_t i = 0; i < walk.length(); i += piece) {
      copier.copy(to, (walk.offset(1) + i * walk.stride(1)) * size, from,
                  (walk.offset(0) + i * walk.stride(0)) * size, piece * size);
    }
  }
}

}  // namespace

void State::reserve(const Sizes& capacity, Copier& copier, Side side) {
  if (!is_writable_ || capacity != memory_.sizes()) *this = moved_to(capacity, copier, side);
}

State State::moved_to(const Sizes& capacity, Copier& copier, Side side) const {
  State moved(copier.allocate(memory_.dtype(), capacity, side));
  copy_front(copier, sizes_, memory_, moved.memory_);
  moved.sizes_ = sizes_;
  moved.is_writable_ = true;
  return moved;
}

}  // namespace kiln::driver
