#pragma once

#include <functional>
#include <memory>

#include "runtime/plan.h"

namespace kiln {

struct Pass {
  std::string_view name;
  std::function<void(Graph&)> run;
};
using Passes = std::vector<Pass>;

// A back end, as one model uses it. It holds what that model's plans share, and must outlive them.
class Target {
 public:
  virtual ~Target() = default;

  // From an imported graph to one that compile() takes.
  virtual Passes passes() const = 0;
  // Only one thread at a time may call it.
  virtual std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph) = 0;

  virtual DType precision() const { return DType::F32; }  // of the operands of large products
  // Frees memory that no run is using, and tells whether there was any. Any thread may call it.
  virtual bool release_idle_memory() { return false; }
  virtual gpu::Streams* streams() { return nullptr; }  // only a GPU has any
};

}  // namespace kiln
