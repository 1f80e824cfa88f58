#include "driver/state.h"

#include "ops/walk.h"

namespace kiln::driver {

void State::reserve(const Sizes& room) {
  if (!is_writable_ || room != memory_.sizes()) *this = moved_to(room);
}

State State::moved_to(const Sizes& room) const {
  State moved(Tensor(memory_.dtype(), room));
  copy_box(sizes_, memory_, dense(memory_.sizes()), moved.memory_, dense(room));
  moved.sizes_ = sizes_;
  moved.is_writable_ = true;
  return moved;
}

}  // namespace kiln::driver
