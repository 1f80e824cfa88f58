#include "targets/gpu/cuda/abilities.h"

#include <re2/re2.h>

namespace kiln::gpu::cuda {
namespace {

// The chips TU116 and TU117 are Turing without its tensor cores, and emulate their instructions
// slowly. No attribute tells them apart, so these are the names under which they were sold.
bool is_small_turing(const Card& card) {
  static const RE2 names(R"(GTX 16|MX ?[45]50|CMP 30HX|\bT([4-6]00|550|1000|1200|2000)\b)");
  return card.architecture == 75 && RE2::PartialMatch(card.name, names);
}

MatrixUnit matrix_unit_of(const Card& card) {
  // Volta's tensor cores take other instructions, and so do Blackwell's larger ones.
  if (card.architecture < 75 || is_small_turing(card)) return MatrixUnit::None;
  return card.architecture == 90 ? MatrixUnit::Warpgroup : MatrixUnit::Subgroup;
}

// From Ampere on each block takes a KiB more than it asks for, and `local_bytes` allows for one.
// Before Volta, a block could have only part of the whole.
int64_t core_local_bytes_of(const Card& card) {
  if (card.architecture >= 80) return card.local_bytes - (kUsualGroupsPerCore - 1) * int64_t{1024};
  if (card.architecture >= 70) return card.local_bytes;
  return card.architecture == 52 || card.architecture == 61 ? 96 << 10 : 64 << 10;
}

}  // namespace

Machine abilities_of(const Card& card) {
  return {.language = Language::Cuda,
          .multiprocessors = card.multiprocessors,
          .core_local_bytes = core_local_bytes_of(card),
          .core_registers = 64 << 10,
          .max_threads = 1024,
          .local_bytes = card.local_bytes,
          .max_registers = 255,
          .subgroup_width = 32,
          .max_cluster = card.architecture >= 90 ? 8 : 1,
          .matrix_unit = matrix_unit_of(card),
          .copies_in_background = card.architecture >= 80,
          .overlaps_kernels = card.architecture >= 90};
}

}  // namespace kiln::gpu::cuda
