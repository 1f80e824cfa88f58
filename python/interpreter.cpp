#include "interpreter.h"

#include <pthread.h>
#include <sys/syscall.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace graphkiln {
namespace {

std::atomic<int> exit_guards = 0;
std::atomic<bool> is_exiting = false;

// It runs after all Python code, so no thread can start more work.
void wait_for_work() {
  is_exiting = true;
  while (exit_guards > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

ExitGuard::ExitGuard() { ++exit_guards; }
ExitGuard::~ExitGuard() { --exit_guards; }

ReleasedGil::ReleasedGil() : state_(PyEval_SaveThread()) {}

ReleasedGil::~ReleasedGil() {
  guard_.reset();
  or_hang([&] { PyEval_RestoreThread(state_); });
}

HeldGil::HeldGil() {
  --exit_guards;
  state_ = or_hang(PyGILState_Ensure);
}

HeldGil::~HeldGil() {
  ++exit_guards;
  PyGILState_Release(state_);
}

bool is_interrupted() {
  if (is_exiting) return true;
  // Only the main thread runs handlers. glibc 2.28 has no gettid().
  if (syscall(SYS_gettid) != getpid()) return false;
  const nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

void register_exit_handlers() {
  Py_AtExit(wait_for_work);
  pthread_atfork(nullptr, nullptr, [] { exit_guards = 0; });  // their threads are not in a child
}

}  // namespace graphkiln
