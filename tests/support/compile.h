#pragma once

#include <span>

#include "ops/verify.h"
#include "runtime/target.h"

namespace kiln::testing {

// All passes but the first, which simplifies, so that kernels see a graph as it is written.
inline void fuse(Graph& graph, const Passes& passes) {
  for (const Pass& pass : std::span(passes).subspan(1)) {
    pass.run(graph);
    verify(graph);
  }
}

// A plan that keeps its target alive.
inline std::unique_ptr<Plan> compile(std::unique_ptr<Graph> fused,
                                     std::shared_ptr<kiln::Target> target) {
  struct Owner final : Plan {
    std::shared_ptr<kiln::Target> target;
    std::unique_ptr<Plan> plan;

    Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const override {
      return plan->run(inputs, bindings, request);
    }
  };
  auto owner = std::make_unique<Owner>();
  owner->plan = target->compile(std::move(fused));
  owner->target = std::move(target);
  return owner;
}

}  // namespace kiln::testing
