#include "targets/cpu/transposes.h"

#include <algorithm>

#include "ops/indexing.h"

namespace kiln::cpu {

Value gathered_across(const Fusion& fusion, int axis) {
  const auto is_gather_across = [&](const Node* user) {
    const auto* gather = user->as<Gather>();
    const auto stays = [&](Value index) { return index.dim(axis) == 1; };
    return gather != nullptr && std::ranges::count(gather->axes, axis) == 0 &&
           std::all_of(user->inputs().begin() + 1, user->inputs().end(), stays);
  };
  for (const Value x : fusion.body.parameters()) {
    if (x.is_output() || !std::ranges::all_of(x.users(), is_gather_across)) continue;
    if (const Dim& stride = fusion.input(x).strides[axis]; stride != 0 && stride != 1) return x;
  }
  return {};
}

View transposed_if(ProgramBuilder& steps, const View& view, int axis, const Dim& is_taken) {
  Axes order = view.order();
  std::erase(order, axis);
  order.push_back(axis);
  const int outermost = innermost(view.shape, {order.rbegin(), order.rend()});
  View copy = steps.copied(sliced(view, outermost, 0, view.shape[outermost] * is_taken), order);
  copy.shape = view.shape;
  return copy;
}

}  // namespace kiln::cpu
