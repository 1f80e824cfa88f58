#include "base/fork_guard.h"

#include <pthread.h>
#include <unistd.h>

#include <utility>

namespace kiln {
namespace {

// glibc's default lock prefers readers, so a waiting fork blocks no run.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

thread_local int guards = 0;  // of which the outermost holds the gate

void before_fork() { pthread_rwlock_wrlock(&gate); }
void in_parent() { pthread_rwlock_unlock(&gate); }
// The child's thread has a new id, so the lock does not know it as its writer.
void in_child() { pthread_rwlock_init(&gate, nullptr); }

[[maybe_unused]] const int registered = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

ForkGuard::ForkGuard() {
  if (guards++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--guards == 0) pthread_rwlock_unlock(&gate);
}

ForkWindow::ForkWindow() : suspended_(std::exchange(guards, 0)) {
  if (suspended_ > 0) pthread_rwlock_unlock(&gate);
}

ForkWindow::~ForkWindow() {
  if (suspended_ > 0) pthread_rwlock_rdlock(&gate);
  guards = suspended_;
}

void ForkSafeMutex::lock() {
  const int process = getpid();
  while (holder_.exchange(process) == process) holder_.wait(process);
}

void ForkSafeMutex::unlock() {
  holder_ = 0;
  holder_.notify_one();
}

}  // namespace kiln
