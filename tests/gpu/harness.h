#pragma once

#include "gpu/machines.h"
#include "targets/common/harness.h"
#include "targets/gpu/gpu.h"

namespace kiln::testing {

// Kernels are shaped by how much work it takes to fill a device. Told that it has one
// multiprocessor, a device treats small sizes as it would large ones.
inline constexpr int kOneMultiprocessor = 1;
inline constexpr int kManyMultiprocessors = 132;

// Every device that is present, in f32 and in f16, as if `adjust` described it.
std::vector<Target> every_device(const std::function<void(gpu::Machine&)>& adjust,
                                 const Tuning& tuning = {});
std::vector<Target> every_device(int multiprocessors);

using InputSizes = std::vector<InputSize>;

// An input without the last element of each named size. No input is empty in a run, but this can
// be.
Value shortened_input(Model& m, const InputSizes& sizes);
// A kernel's result, and so of the type for operands where a product reads it.
Value computed(Model& m, const InputSizes& sizes);

// These need no device.
gpu::Lowered lowered(const Recipe& recipe, const gpu::Context& context = {});
std::vector<Launch> launches_of(const gpu::Lowered& lowered);
std::string describe(const gpu::Lowered& lowered);  // "upload | matmul [64x64x8 in 4x4] | download"

}  // namespace kiln::testing
