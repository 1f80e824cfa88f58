#include <new>

#include "api/c_handles.h"

namespace graphkiln::c {
namespace {

thread_local std::string last_text;
thread_local const char* last_error = "";

}  // namespace

graphkiln_status report(const char* function) noexcept {
  graphkiln_status status = GRAPHKILN_ERROR;
  try {
    try {
      throw;
    } catch (const Error& error) {
      last_text = error.what();
    } catch (const Misuse& misuse) {
      status = GRAPHKILN_MISUSE;
      last_text = kiln::format("{}: {}", function, misuse.what());
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      last_text = kiln::format("{}: {}", function, error.what());
    }
    last_error = last_text.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // also when there is none for the message
  }
  return status;
}

}  // namespace graphkiln::c

const char* graphkiln_last_error() { return graphkiln::c::last_error; }

const char* graphkiln_version() { return GRAPHKILN_VERSION; }
