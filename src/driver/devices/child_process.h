#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace kiln::driver {

struct ChildResult {
  std::string output;  // the end of its stdout and stderr
  int signal = 0;      // that ended it; also 0 if the program's own handling of children hid that
  bool timed_out = false;
};

// Runs a program to its end, or kills it after `limit`. It does not fork, so other threads may hold
// any lock. Throws an Error if the program cannot be started.
ChildResult run_child(std::vector<std::string> command, std::chrono::seconds limit);

}  // namespace kiln::driver
