#pragma once

#include "ops/forest.h"
#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// Its operands are the op's inputs and then the result, each with contiguous rows.
struct ForestConfig {
  Forest op;

  static constexpr std::string_view kName = "forest";
  void fields(Fields& f) const { op.fields(f); }
  AnyEmitter emitter(Kernel& k) const;
};

}  // namespace kiln::cpu
