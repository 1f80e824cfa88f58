#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <optional>

// Giving up the GIL and taking it back, also in a daemon thread while the interpreter exits.
namespace graphkiln {

namespace nb = nanobind;

// Python ends a thread that asks for the GIL after finalisation has begun, by unwinding its stack.
// That would abort the process, or free objects without the GIL. So such a thread sleeps here until
// the process ends, as it does by itself from Python 3.14 on. `call` is one into Python's C API.
template <class Call>
auto or_hang(Call call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

// Any Python code may give up the GIL, so all that the module calls goes through here.
template <class... Args>
nb::object call_python(nb::handle function, Args&&... args) {
  const nb::tuple arguments = nb::make_tuple(std::forward<Args>(args)...);
  PyObject* result = or_hang([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// While one exists the process does not exit, which would destroy the statics of the library, of
// LLVM and of a GPU's driver under a thread's work.
class ExitGuard {
 public:
  ExitGuard();
  ExitGuard(const ExitGuard& /*other*/) : ExitGuard() {}
  ~ExitGuard();
};

class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  std::optional<ExitGuard> guard_{std::in_place};
  PyThreadState* state_;
};

// For a call from the library back into Python. The thread may hang there, so it does not hold up
// the exit meanwhile.
class HeldGil {
 public:
  HeldGil();
  ~HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;

 private:
  PyGILState_STATE state_;
};

template <class Work>
auto without_gil(Work work) {
  const ReleasedGil released;
  return work();
}

// Asked without the GIL: whether the process is exiting, or a signal's handler has raised an
// exception, which is left pending.
bool is_interrupted();

void register_exit_handlers();

}  // namespace graphkiln
