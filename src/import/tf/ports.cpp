#include "import/tf/ports.h"

#include <algorithm>

#include "base/error.h"
#include "base/nearest.h"
#include "import/tf/data_type.h"
#include "import/tf/inspect.h"
#include "import/tf/link.h"
#include "import/tf/schedule.h"

namespace kiln::tf {
namespace {

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

Terminals find_terminals(const proto::Graph& graph, const Terminals& own,
                         const std::vector<std::string>& wanted) {
  const proto::NodeNames names(graph);
  const auto find = [&](const std::string& name) {
    for (const Terminal& terminal : own) {
      if (terminal.name == name) return terminal.endpoint;
    }
    if (const auto endpoint = names.tensor(name)) return *endpoint;
    std::vector<std::string_view> all;
    for (const Terminal& terminal : own) all.emplace_back(terminal.name);
    for (const proto::Node& node : graph.nodes) all.emplace_back(node.name);
    fail("the model has no tensor \"{}\"; the nearest names are {}", name, nearest(name, all));
  };
  Terminals terminals;
  for (const std::string& name : wanted) terminals.push_back({name, find(name)});
  return terminals;
}

// A constant, a placeholder, a new list, or a result that a branch or a loop has whether it is
// wanted or not.
bool is_leftover(const proto::Graph& graph, const proto::Node& node) {
  if (node.inputs.empty() || is_one_of(node.op, {"Exit", "Switch", "EmptyTensorList",
                                                 "TensorListReserve", "TensorArrayV3"})) {
    return true;
  }
  // TensorFlow 2 puts an Identity, in the loop's own scope, behind each result of a loop.
  const proto::Node& source = graph.nodes[node.inputs[0].node];
  return node.op == "Identity" && is_one_of(source.op, {"While", "StatelessWhile"}) &&
         node.name.starts_with(source.name + "/");
}

// The nodes that nothing uses, without those that only have effects or that freezing left behind.
Terminals loose_ends(const proto::Graph& graph) {
  std::vector<bool> is_used(graph.nodes.size());
  for (const proto::Node& node : graph.nodes) {
    for (const proto::Endpoint input : node.inputs) is_used[input.node] = true;
    for (const int other : node.control_inputs) is_used[other] = true;
  }
  Terminals results;
  Terminals leftovers;
  for (int i = 0; i < graph.nodes.size(); ++i) {
    const proto::Node& node = graph.nodes[i];
    if (is_used[i] || node.op.starts_with("Assign") ||
        is_one_of(node.op, {"Assert", "NoOp", "PrintV2", "SaveV2", "VarIsInitializedOp"})) {
      continue;
    }
    (is_leftover(graph, node) ? leftovers : results).push_back({node.name, {i, 0}});
  }
  if (results.empty() && leftovers.empty()) fail("the model has no outputs");
  return results.empty() ? leftovers : results;
}

Terminals needed_placeholders(const proto::Graph& graph, const Signature& signature) {
  std::vector<int> nodes =
      schedule(graph, endpoints_of(signature.outputs), endpoints_of(signature.inputs));
  std::sort(nodes.begin(), nodes.end());
  Terminals placeholders;
  for (const int i : nodes) {
    if (is_placeholder(graph.nodes[i])) placeholders.push_back({graph.nodes[i].name, {i, 0}});
  }
  return placeholders;
}

// The placeholders that the outputs need, by their names in the signature where they have one. A
// whole signature keeps even the inputs that it ignores, since its callers supply them.
Terminals own_inputs(const proto::Graph& graph, const Signature& own, const Terminals& outputs,
                     bool is_whole) {
  Terminals inputs = own.inputs;
  if (!is_whole) {
    const proto::Endpoints needed = endpoints_of(needed_placeholders(graph, {{}, outputs}));
    std::erase_if(inputs, [&](const Terminal& input) {
      return is_placeholder(graph.nodes[input.endpoint.node]) &&
             std::find(needed.begin(), needed.end(), input.endpoint) == needed.end();
    });
  }
  const Terminals others = needed_placeholders(graph, {inputs, outputs});
  inputs.insert(inputs.end(), others.begin(), others.end());
  return inputs;
}

void check_inputs(const proto::Graph& graph, const Signature& signature) {
  std::set<proto::Endpoint> seen;
  for (const auto& [name, endpoint] : signature.inputs) {
    if (!seen.insert(endpoint).second) fail("input \"{}\" is listed twice", name);
  }
  for (const Terminal& missing : needed_placeholders(graph, signature)) {
    fail("the outputs also need \"{}\"; add it to the inputs", missing.name);
  }
}

// A file gives types only as attributes, whose meaning depends on the operator.
proto::DataType type_of(const proto::Node& node, int index) {
  constexpr proto::DataType kFloat{1}, kInt32{3}, kInt64{9}, kBool{10};
  for (const char* name : {"Tout", "T"}) {
    const auto* list = find_attribute<proto::List>(node, name);
    if (list != nullptr && index < list->types.size()) return list->types[index];
  }
  if (is_one_of(node.op, {"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual",
                          "All", "Any", "IsNan", "IsInf", "IsFinite"}) ||
      node.op.starts_with("Logical")) {
    return kBool;
  }
  if (node.op.starts_with("Resize") && node.op != "ResizeNearestNeighbor") return kFloat;
  if (node.op == "ScaleAndTranslate" || (node.op == "QuantizeV2" && index > 0)) return kFloat;
  if (node.op == "Dequantize" && !node.attributes.contains("dtype")) return kFloat;
  for (const char* name : {"out_type", "output_type", "DstT", "Tout", "dtype", "Tparams"}) {
    if (const auto* type = find_attribute<proto::DataType>(node, name)) return *type;
  }
  if (is_one_of(node.op, {"Where", "ArgMax", "ArgMin"})) return kInt64;
  if (is_one_of(node.op, {"Shape", "Size", "Rank"}) ||
      (is_one_of(node.op, {"TopKV2", "DecodeWav"}) && index == 1)) {
    return kInt32;
  }
  const auto* type = find_attribute<proto::DataType>(node, "T");
  return type != nullptr ? *type : kFloat;
}

Guards::DeclaredShape declared_shape(const proto::Node& node, int index) {
  const proto::PartialShape* shape = nullptr;
  if (node.op.starts_with("Placeholder")) {
    shape = find_attribute<proto::PartialShape>(node, "shape");
  } else if (const auto* list = find_attribute<proto::List>(node, "_output_shapes")) {
    if (index < list->shapes.size()) shape = &list->shapes[index];
  }
  if (shape == nullptr || !*shape) return std::nullopt;
  std::vector<Guards::DeclaredSize> sizes;
  for (const int64_t size : **shape) {
    sizes.push_back({size >= 0 ? std::optional(size) : std::nullopt});
  }
  return sizes;
}

}  // namespace

Signature apply_cut(const proto::Graph& graph, const Signature& own, const Cut& cut) {
  Signature result{find_terminals(graph, own.inputs, cut.inputs), chosen_outputs(graph, own, cut)};
  if (cut.inputs.empty())
    result.inputs = own_inputs(graph, own, result.outputs, cut.outputs.empty());
  check_inputs(graph, result);
  return result;
}

Terminals listed_inputs(const proto::Graph& graph, const Signature& own, const Cut& cut) {
  return cut.inputs.empty() ? own.inputs : find_terminals(graph, own.inputs, cut.inputs);
}

Terminals chosen_outputs(const proto::Graph& graph, const Signature& own, const Cut& cut) {
  if (!cut.outputs.empty()) return find_terminals(graph, own.outputs, cut.outputs);
  return own.outputs.empty() ? loose_ends(graph) : own.outputs;
}

proto::Endpoints endpoints_of(const Terminals& terminals) {
  proto::Endpoints endpoints;
  for (const Terminal& terminal : terminals) endpoints.push_back(terminal.endpoint);
  return endpoints;
}

Port input_port(const proto::Graph& graph, const Terminal& input) {
  const proto::Node& node = graph.nodes[input.endpoint.node];
  const proto::DataType type = type_of(node, input.endpoint.index);
  const std::optional<DType> dtype = find_dtype(type);
  if (!dtype) {
    fail("input \"{}\": {}; name a later tensor as the input", input.name, unsupported_type(type));
  }
  return {input.name, dtype, declared_shape(node, input.endpoint.index)};
}

Port output_port(const proto::Graph& graph, const Terminal& output) {
  return {output.name, std::nullopt,
          declared_shape(graph.nodes[output.endpoint.node], output.endpoint.index)};
}

}  // namespace kiln::tf
