#pragma once

#include <atomic>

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

// Suspends this thread's guards, around code of the user's. That may need a lock which a forking
// thread holds, such as Python's. The thread must hold no lock but a ForkSafeMutex.
class ForkWindow {
 public:
  ForkWindow();
  ~ForkWindow();
  ForkWindow(const ForkWindow&) = delete;
  ForkWindow& operator=(const ForkWindow&) = delete;

 private:
  int suspended_;
};

// In a child, it is free if a thread of the parent held it.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<int> holder_ = 0;  // its process
};

}  // namespace kiln
