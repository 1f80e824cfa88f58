#pragma once

#include <variant>

#include "ir/graph.h"
#include "ops/check.h"
#include "targets/common/launch.h"

namespace kiln {

struct Program;

struct KernelCall {
  Launch launch;
  int function;  // its number among those that the target has generated
};

// An op's plain evaluation: control flow, or a primitive that has no kernel.
struct HostCall {
  Op op;
  std::vector<View> inputs;  // dense and row-major
  std::vector<std::shared_ptr<Buffer>> outputs;
  std::vector<Program> regions;
};

// A copy between a buffer of the host's and a dense, row-major view of a device's memory.
struct Transfer {
  bool is_upload;
  View on_device;
  std::shared_ptr<Buffer> on_host;
};

struct Step {
  Origin origin;
  std::variant<KernelCall, HostCall, Transfer> call;
  // If it only carries a cache over, from where and to where. In place, it has no work.
  std::optional<std::pair<std::shared_ptr<Buffer>, std::shared_ptr<Buffer>>> carries;
};

// Steps whose sizes are all known before the first starts. A step that binds symbols ends its
// segment. The checks run first, so no size is used before it is known to be sound.
struct Segment {
  std::vector<std::pair<Check, Origin>> checks;
  std::vector<Step> steps;
};

inline bool ends_segment(const Op& op) { return !op.binds().empty(); }

// A graph as steps over buffers.
struct Program {
  std::vector<std::shared_ptr<Buffer>> parameters;
  std::vector<Segment> segments;
  std::vector<View> results;  // each is all of its buffer, in row-major order
};

// The constants of a program and of its regions, each once, in the order in which a run reads them.
struct Constants {
  std::vector<Buffer*> of_kernels;
  std::vector<Buffer*> of_host;  // which its steps on the host read, or which are results
};
Constants constants_of(const Program& program);

std::vector<Tensor*> contents_of(const std::vector<Buffer*>& constants);

}  // namespace kiln
