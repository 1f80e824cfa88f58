#pragma once

#include "support/model.h"

namespace kiln::testing {

// Generates a recipe's kernels for AArch64, links them into a program that holds the inputs, and
// runs that under qemu. It gives nothing for a recipe that has steps on the host.
std::optional<Tensors> run_on_aarch64(const Recipe& recipe, const Tensors& inputs);

}  // namespace kiln::testing
