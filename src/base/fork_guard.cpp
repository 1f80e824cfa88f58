#include "base/fork_guard.h"

#include <pthread.h>

#include <utility>

namespace kiln {
namespace {

// glibc's default lock prefers readers, so a waiting fork blocks neither runs nor nested guards.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

thread_local bool is_prepared = false;

void before_fork() {
  if (!std::exchange(is_prepared, false)) pthread_rwlock_wrlock(&gate);
}
void in_parent() { pthread_rwlock_unlock(&gate); }
// The child's thread has a new id, so the lock does not know it as its writer.
void in_child() { pthread_rwlock_init(&gate, nullptr); }

[[maybe_unused]] const int registered = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

void prepare_to_fork() {
  before_fork();
  is_prepared = true;
}

ForkGuard::ForkGuard() { pthread_rwlock_rdlock(&gate); }
ForkGuard::~ForkGuard() { pthread_rwlock_unlock(&gate); }

}  // namespace kiln
