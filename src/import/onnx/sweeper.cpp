#include "import/onnx/sweeper.h"

#include <unordered_set>

#include "ops/constant.h"

namespace kiln::onnx {
namespace {

// The builder may remember smaller constants, as sizes.
constexpr int64_t kLeastWeight = 1 << 14;  // elements

bool is_weight(Value value) {
  const Tensor* tensor = constant_of(value);
  return tensor != nullptr && tensor->count() >= kLeastWeight;
}

}  // namespace

Sweeper::Sweeper(Graph& graph, Scope& scope, const std::vector<const proto::Node*>& nodes,
                 const Names& outputs)
    : graph_(graph), scope_(scope), nodes_seen_(graph.nodes().size()) {
  for (const std::string_view name : outputs) ++untracked_reads_[name];
  for (const proto::Node* node : nodes) {
    for (const std::string_view name : names_read_by(*node)) ++untracked_reads_[name];
  }
}

void Sweeper::track(std::string_view name) {
  const auto reads = untracked_reads_.extract(name);
  if (reads.empty()) return;
  const Item item = scope_.item(name);
  for (const Value value : item.values()) {
    if (is_weight(value)) reads_left_[value] += reads.mapped();
  }
}

void Sweeper::sweep_after(const proto::Node& node) {
  std::unordered_set<Value> candidates;
  for (const std::string& name : node.outputs) track(name);
  for (const std::string_view name : names_read_by(node)) {
    track(name);
    const Item item = scope_.item(name);
    for (const Value value : item.values()) {
      if (is_weight(value) && --reads_left_[value] == 0) candidates.insert(value);
    }
  }
  auto added = graph_.nodes().rbegin();
  for (size_t i = nodes_seen_; i < graph_.nodes().size(); ++i, ++added) {
    if (added->as<Constant>() && is_weight(added->output())) candidates.insert(added->output());
  }
  for (const Value weight : candidates) {
    if (weight.use_count() > 0 || reads_left_[weight] > 0) continue;
    reads_left_.erase(weight);
    graph_.erase(*weight.node());
  }
  nodes_seen_ = graph_.nodes().size();
}

}  // namespace kiln::onnx
