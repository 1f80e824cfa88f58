#pragma once

#include <span>

#include "targets/gpu/device.h"

// The side of the self-test that runs in a process of its own: one small kernel of each family, in
// f32 and in f16, against `ref`.
namespace kiln::driver {

// A driver may print anything, so the outcome comes last, after one of these.
inline constexpr std::string_view kPassed = "\ngraphkiln self-test passed";
inline constexpr std::string_view kFailed = "\ngraphkiln self-test failed: ";  // and the fault
// It lacked memory or a context, so it could not tell.
inline constexpr std::string_view kStopped = "\ngraphkiln self-test stopped: ";

// All that the outcome depends on, but for the build of this library.
std::string identity_of(const gpu::DeviceInfo& device);

// The arguments for self_test_main().
std::vector<std::string> self_test_arguments(const gpu::DeviceInfo& device);
// Prints the outcome. It takes the process for its own.
void self_test_main(std::span<const char* const> arguments);

}  // namespace kiln::driver
