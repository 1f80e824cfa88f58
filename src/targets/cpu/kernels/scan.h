#pragma once

#include "ops/scan.h"
#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// Its operands are the input and the result, which lie in memory. The lanes walk the axes that lie
// inside the op's own, if there are any.
struct ScanConfig {
  Scan op;

  static constexpr std::string_view kName = "cumulate";
  void fields(Fields& f) const { op.fields(f); }
  AnyEmitter emitter(Kernel& k) const;
};

}  // namespace kiln::cpu
