#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "base/format.h"

namespace kiln {

// A bad model, input or option. The message says where, what, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A refusal of memory while compiling, or a file that has changed. It is no Error, since import
// takes one of those for a fault of the model, and may compile it into a branch.
class ResourceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... args) {
  throw Error(format_packed(pattern, fmt::make_format_args(args...)));
}

// Runs `work`, and puts "`where()`: " in front of any Error that it throws.
template <class Where, class Work>
decltype(auto) with_context(Where where, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(std::string(where()) + ": " + error.what());
  }
}

}  // namespace kiln
