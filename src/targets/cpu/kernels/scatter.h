#pragma once

#include "ops/indexing.h"
#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// Its operands lie in memory: the result, which holds a copy of the data, the updates, and the
// indices.
struct ScatterConfig {
  Scatter op;

  static constexpr std::string_view kName = "scatter";
  void fields(Fields& f) const { op.fields(f); }
  AnyEmitter emitter(Kernel& k) const;
};

}  // namespace kiln::cpu
