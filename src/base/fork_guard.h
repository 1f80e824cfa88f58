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

}  // namespace kiln
