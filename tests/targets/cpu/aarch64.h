#pragma once

#include "support/model.h"
#include "targets/cpu/machine.h"

namespace kiln::testing {

cpu::Machine neon_machine();
cpu::Machine dot_product_machine();

// Generates a recipe's kernels for AArch64, links them into a program that holds the inputs, and
// runs that under qemu. A recipe that has steps on the host is an error.
Tensors run_on_aarch64(const Recipe& recipe, const Tensors& inputs,
                       const cpu::Machine& machine = neon_machine());

}  // namespace kiln::testing
