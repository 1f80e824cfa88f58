#pragma once

#include "ops/constant.h"
#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// Writes the sizes of a run into its one operand.
struct SizesConfig {
  DimTensor op;

  static constexpr std::string_view kName = "sizes";
  void fields(Fields& f) const { op.fields(f); }
  AnyEmitter emitter(Kernel& k) const;
};

}  // namespace kiln::cpu
