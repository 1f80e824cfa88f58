#pragma once

namespace kiln {

// While one exists in any thread, fork() waits. A child has only the thread that forked, so a lock
// that another thread held at that moment, ours or LLVM's, would stay locked in it for ever.
// Guards may nest, and do not exclude each other.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

// Does the waiting of this thread's next fork() now, and keeps new guards out until that is over.
// It is for a caller that will hold a lock then which a guard's holder may need.
void prepare_to_fork();

}  // namespace kiln
