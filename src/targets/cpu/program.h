#pragma once

#include <variant>

#include "ir/graph.h"
#include "ops/check.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

struct Program;

struct KernelCall {
  Launch launch;
  int function;  // its number in the Jit
};

// An op's plain evaluation: control flow, or a primitive that has no kernel.
struct HostCall {
  Op op;
  std::vector<View> inputs;  // dense and row-major
  std::vector<std::shared_ptr<Buffer>> outputs;
  std::vector<Program> regions;
};

struct Step {
  Origin origin;
  std::variant<KernelCall, HostCall> call;
};

// Steps whose sizes are all known before the first starts. A step that binds symbols ends its
// segment. The checks run first, so no size is used before it is known to be sound.
struct Segment {
  std::vector<std::pair<Check, Origin>> checks;
  std::vector<Step> steps;
};

// A graph as steps over buffers.
struct Program {
  std::vector<std::shared_ptr<Buffer>> parameters;
  std::vector<Segment> segments;
  std::vector<View> results;  // each is all of its buffer, in row-major order
};

}  // namespace kiln::cpu
