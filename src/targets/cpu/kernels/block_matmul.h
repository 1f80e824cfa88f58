#pragma once

#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// Its operands are the inputs of its anchor, a BlockMatMul, with contiguous rows. The machine and
// the anchor settle all else.
struct BlockMatMulConfig {
  static constexpr std::string_view kName = "block matmul";
  static void fields(Fields& /*f*/) {}
  static AnyEmitter emitter(Kernel& k);
};

}  // namespace kiln::cpu
