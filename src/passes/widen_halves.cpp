#include "passes/widen_halves.h"

#include <algorithm>
#include <unordered_map>

#include "ops/builder.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/scan.h"
#include "passes/rewrite.h"
#include "passes/rewrite_log.h"
#include "passes/simplify.h"

namespace kiln {
namespace {

template <class... Ops>
bool is_any_of(const Node& node) {
  return (... || (node.as<Ops>() != nullptr));
}

bool computes(const Node& node) {
  return is_any_of<Pointwise, Reduce, Scan, Conv, MatMul, Pool, Resize>(node);
}

// These follow their operands: they are worth widening only where those are wide already.
bool follows(const Node& node) {
  return is_any_of<Cast, Reshape, Transpose, Broadcast, Slice, Concat, Pad, Gather, Scatter>(node);
}

Value apply(Builder& b, const Node& node, const Values& wide_inputs) {
  const auto* cast = node.as<Cast>();
  if (cast == nullptr) return b.add(node.op(), wide_inputs);
  return cast->may_stay_wide ? wide_inputs[0] : b.cast(wide_inputs[0], cast->to);
}

class Widener {
 public:
  explicit Widener(Graph& graph) : graph_(graph) {}

  bool run() {
    bool changed = false;
    for (Node& node : graph_.nodes()) {
      for (const auto& region : node.regions()) changed |= Widener(*region).run();
      if (!should_widen(node) || !RewriteLog::permits_more()) continue;
      widen(node);
      changed = true;
    }
    remove_dead_nodes(graph_);
    return changed;
  }

 private:
  bool should_widen(const Node& node) const {
    if (computes(node)) return std::ranges::any_of(node.inputs(), is_half, &Value::dtype);
    if (node.as<Cast>() != nullptr && is_half(node.output().dtype())) return true;
    return follows(node) &&
           std::ranges::any_of(node.inputs(), [&](Value x) { return computed_.contains(x); });
  }

  // The node's users get a rounded copy of the wide result. Most never read it, and it dies.
  void widen(Node& node) {
    Builder b(graph_, node);
    Values inputs;
    for (const Value input : node.inputs()) inputs.push_back(wide(b, input));
    const Value result = apply(b, node, inputs);
    const Value stand_in = b.cast(result, node.output().dtype());
    if (is_half(stand_in.dtype())) computed_[stand_in] = b.cast(result, DType::F32);
    if (stand_in.name().empty()) stand_in.set_name(node.output().name());
    RewriteLog::add(node, stand_in);
    graph_.replace_uses(node.output(), stand_in);
  }

  Value wide(Builder& b, Value x) {
    if (!is_half(x.dtype())) return x;
    if (const auto found = computed_.find(x); found != computed_.end()) return found->second;
    Value& copy = converted_[x];
    if (!copy) copy = b.cast(x, DType::F32);
    return copy;
  }

  Graph& graph_;
  // The f32 form of each 16-bit value, by whether that form comes for free.
  std::unordered_map<Value, Value> computed_;
  std::unordered_map<Value, Value> converted_;
};

}  // namespace

void widen_halves(Graph& graph) {
  if (Widener(graph).run()) simplify(graph);  // several of its rules are for f32 only
}

}  // namespace kiln
