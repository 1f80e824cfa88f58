#pragma once

#include "runtime/plan.h"
#include "targets/gpu/interop.h"

namespace kiln::gpu {

// A queue, and the word in which its kernels report a failure: the number of their step, plus one.
class Stream {
 public:
  // `steps` describes the steps by number, and must outlive it. With an interop, the queue is
  // shared.
  Stream(Device& device, const Profile& steps, Interop* interop);

  // Whoever takes the queue gives it work, which finish() then waits for.
  Queue& queue();
  SharedQueue& shared_queue() { return static_cast<SharedQueue&>(queue()); }
  KernelArgument status() const { return {status_.get(), 0}; }
  void expect_status() { has_status_ = true; }
  void finish();  // throws if a kernel has failed
  // Ends a run on a shared queue. Unless a kernel may fail, that leaves the device working.
  void hand_over();

 private:
  const Profile& steps_;
  int32_t failure_ = 0;
  std::unique_ptr<Memory> status_;
  std::unique_ptr<Queue> queue_;
  bool is_busy_ = false;
  bool has_status_ = false;
};

}  // namespace kiln::gpu
