#pragma once

#include <array>

#include "targets/gpu/source/kernel.h"

namespace kiln::testing {

inline constexpr int kWarp = 32;  // threads whose accesses are taken together

// What the first warp of a group does in one statement that reads or writes the device's memory.
struct Access {
  std::string statement;
  int64_t bytes;                         // of each thread
  std::array<int64_t, kWarp> addresses;  // in bytes, from the start of the argument

  // The share of the 32-byte sectors that it touches which it uses.
  double efficiency() const;
};

// Evaluates the addresses in a kernel of fixed sizes, in the first pass of each loop.
std::vector<Access> accesses_of(const gpu::KernelSource& source, int group);

}  // namespace kiln::testing
