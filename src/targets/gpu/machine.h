#pragma once

#include <algorithm>
#include <cstdint>

namespace kiln::gpu {

enum class Language : uint8_t { Cuda, OpenCl };

// Instructions that multiply small matrices of halves, and add the products in f32.
enum class MatrixUnit : uint8_t {
  None,
  Subgroup,   // whose threads hold the operands together
  Warpgroup,  // that, and also four subgroups at once, from local memory
};

// What a device can do: all that shapes its code. The defaults are a small integrated GPU's.
struct Machine {
  Language language = Language::OpenCl;

  int multiprocessors = 8;
  int64_t core_local_bytes = 64 << 10;  // these two are shared by the groups on a multiprocessor
  int64_t core_registers = 56 << 10;    // of 32 bits

  int max_threads = 256;           // in a work-group
  int64_t local_bytes = 32 << 10;  // the most that a work-group can have
  int max_registers = 128;         // of a thread, beyond which it spills
  int subgroup_width = 1;          // threads that can exchange values without local memory
  int max_cluster = 1;             // groups that can read each other's local memory

  MatrixUnit matrix_unit = MatrixUnit::None;
  bool copies_in_background = false;  // into local memory, past the registers
  bool has_address_offsets = true;    // a load from local memory adds a constant by itself
  bool overlaps_kernels = false;      // so that one starts while the one before it is running
  bool has_f64 = true;
  bool has_denormals = true;  // in f32

  // What a kernel may use, if `groups` of its work-groups are to run on a core at once.
  int64_t local_bytes_for(int groups) const {
    return std::min(local_bytes, core_local_bytes / groups);
  }
  int64_t registers_for(int groups, int threads) const {
    return std::min<int64_t>(max_registers, core_registers / groups / threads);
  }
};

// While one group waits, at a barrier or for memory, a core needs others to run.
inline constexpr int kFewestGroupsPerCore = 2;
inline constexpr int kUsualGroupsPerCore = 3;

}  // namespace kiln::gpu
