#include "driver/state.h"

#include "ops/walk.h"

namespace kiln::driver {

void State::reserve(const Sizes& capacity) {
  if (!is_writable_ || capacity != memory_.sizes()) *this = moved_to(capacity);
}

State State::moved_to(const Sizes& capacity) const {
  State moved(Tensor(memory_.dtype(), capacity));
  copy_box(sizes_, memory_, dense(memory_.sizes()), moved.memory_, dense(capacity));
  moved.sizes_ = sizes_;
  moved.is_writable_ = true;
  return moved;
}

}  // namespace kiln::driver
