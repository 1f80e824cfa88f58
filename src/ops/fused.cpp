#include "ops/fused.h"

#include "base/error.h"

namespace kiln {

void Fused::fields(Fields& /*f*/) const {}

Types Fused::infer(const Types& /*inputs*/) const { return results; }

void Fused::evaluate(Evaluation& e) const {
  Tensors outputs = e.run_region(0, e.inputs());
  if (outputs.size() != results.size()) {
    fail("{} has {} results, but its region gives {}", kName, results.size(), outputs.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) e.set_output(i, std::move(outputs[i]));
}

const Node* anchor_of(const Node& node) {
  const auto* fused = node.as<Fused>();
  if (fused == nullptr || !fused->anchor) return nullptr;
  return &*std::next(node.regions()[0]->nodes().begin(), *fused->anchor);
}

}  // namespace kiln
