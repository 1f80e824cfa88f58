#include "targets/gpu/stream.h"

#include <utility>

#include "base/error.h"

namespace kiln::gpu {

Stream::Stream(Device& device, const Profile& steps, Interop* interop)
    : steps_(steps),
      status_(device.allocate(sizeof failure_)),
      queue_(interop != nullptr ? interop->make_queue() : device.make_queue()) {
  queue().upload(status(), &failure_, sizeof failure_);
}

Queue& Stream::queue() {
  is_busy_ = true;
  return *queue_;
}

void Stream::finish() {
  if (std::exchange(has_status_, false)) queue().download(&failure_, status(), sizeof failure_);
  if (std::exchange(is_busy_, false)) queue_->wait();
  if (failure_ != 0) fail("{}: an index is out of range", to_string(steps_[failure_ - 1].origin));
}

void Stream::hand_over() {
  if (has_status_) return finish();
  shared_queue().wait_for_copies_in();
}

}  // namespace kiln::gpu
