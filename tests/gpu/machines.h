#pragma once

#include <map>

#include "targets/gpu/cuda/abilities.h"
#include "targets/gpu/opencl/abilities.h"

namespace kiln::testing {

// A GTX 1060, a T4, an RTX 3060, an RTX 4060 or an H100.
inline gpu::Machine nvidia_machine(int architecture) {
  const std::map<int, std::pair<int, int64_t>> cards = {
      {61, {10, 48}}, {75, {40, 64}}, {86, {28, 99}}, {89, {24, 99}}, {90, {132, 227}}};
  const auto [multiprocessors, kibibytes] = cards.at(architecture);
  return gpu::cuda::abilities_of({"", architecture, multiprocessors, kibibytes << 10});
}

// UHD Graphics 630, which is Gen9, or Iris Xe.
inline gpu::opencl::Properties intel_gpu(bool is_xe) {
  return {.vendor = gpu::opencl::Vendor::Intel,
          .extensions = is_xe ? "cl_intel_subgroups" : "cl_khr_fp64 cl_intel_subgroups",
          .compute_units = is_xe ? 96 : 24,
          .max_threads = is_xe ? 512 : 256,
          .local_bytes = 64 << 10,
          .subgroup_sizes = {8, 16, 32},
          .eus_per_subslice = is_xe ? 16 : 8,
          .threads_per_eu = 7};
}

// As ROCm describes it.
inline gpu::opencl::Properties amd_gpu(int compute_units, int wavefront_width) {
  return {.vendor = gpu::opencl::Vendor::Amd,
          .driver_version = "3649.0 (HSA1.1,LC)",
          .extensions = "cl_khr_fp64",
          .compute_units = compute_units,
          .max_threads = 256,
          .local_bytes = 64 << 10,
          .wavefront_width = wavefront_width};
}

// By the names that `./dev bench spills` has for them.
inline std::map<std::string, gpu::Machine> known_machines() {
  using gpu::opencl::abilities_of;
  return {{"gen9", abilities_of(intel_gpu(false))},
          {"xe-lp", abilities_of(intel_gpu(true))},
          {"gfx90c", abilities_of(amd_gpu(8, 64))},
          {"gfx1030", abilities_of(amd_gpu(30, 32))},
          {"gfx1103", abilities_of(amd_gpu(6, 32))},
          {"sm_61", nvidia_machine(61)},
          {"sm_75", nvidia_machine(75)},
          {"sm_86", nvidia_machine(86)},
          {"sm_89", nvidia_machine(89)},
          {"sm_90", nvidia_machine(90)}};
}

}  // namespace kiln::testing
