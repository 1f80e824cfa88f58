#include "import/onnx/pasts.h"

#include <array>
#include <unordered_map>

#include "import/onnx/schedule.h"

namespace kiln::onnx {
namespace {

struct Past {
  std::string_view op_type;
  std::string_view domain;
  size_t first_input;
  size_t count;
};

// In each, the tokens lie along the last axis but one.
constexpr std::array kPasts{Past{"Attention", "", 4, 2}, Past{"Attention", "com.microsoft", 4, 1},
                            Past{"GroupQueryAttention", "com.microsoft", 3, 2},
                            Past{"MultiHeadAttention", "com.microsoft", 6, 2},
                            Past{"QAttention", "com.microsoft", 8, 1}};

using AxesByName = std::unordered_multimap<std::string_view, int64_t>;

void add_appended(const proto::Node& node, const NameSet& outputs, AxesByName& axes) {
  for (const auto& [op_type, domain, first, count] : kPasts) {
    if (node.op_type != op_type || node.domain != domain) continue;
    for (size_t i = first; i < std::min(first + count, node.inputs.size()); ++i)
      axes.emplace(node.inputs[i], -2);
  }
  if (node.op_type != "Concat" || node.inputs.size() < 2 || node.outputs.empty() ||
      !outputs.contains(node.outputs[0]))
    return;
  const auto axis = node.attributes.find("axis");
  if (axis != node.attributes.end() && std::holds_alternative<int64_t>(axis->second)) {
    axes.emplace(node.inputs[0], std::get<int64_t>(axis->second));
  }
}

}  // namespace

void mark_pasts(const proto::Graph& graph, std::vector<Port>& inputs) {
  const Names names = names_of(graph.outputs);
  const NameSet outputs(names.begin(), names.end());
  AxesByName axes;
  for (const proto::Node& node : graph.nodes) add_appended(node, outputs, axes);
  for (Port& input : inputs) {
    if (!input.shape) continue;
    const int64_t rank = std::ssize(*input.shape);
    for (auto [found, end] = axes.equal_range(input.name); found != end; ++found) {
      const int64_t axis = found->second;
      if (axis >= -rank && axis < rank) (*input.shape)[(axis + rank) % rank].may_be_empty = true;
    }
  }
}

}  // namespace kiln::onnx
