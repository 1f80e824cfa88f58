#include "import/tf/saved_model.h"

#include <algorithm>

#include "base/error.h"
#include "import/tf/decode.h"
#include "import/tf/inspect.h"
#include "import/tf/link.h"

namespace kiln::tf {
namespace {

using proto::all_of_field;
using proto::field_of;
using Entries = std::map<std::string_view, std::string_view>;

Entries map_field_of(std::string_view message, uint32_t field) {
  Entries entries;
  for (const std::string_view entry : all_of_field(message, field)) {
    entries[field_of(entry, 1)] = field_of(entry, 2);
  }
  return entries;
}

// The one that is tagged for serving, and for no particular device, or else the first.
std::string_view find_meta_graph(std::string_view saved_model) {
  const std::vector<std::string_view> all = all_of_field(saved_model, 2);
  if (all.empty()) fail("the SavedModel holds no graph");
  const auto found = std::find_if(all.begin(), all.end(), [](std::string_view meta_graph) {
    return all_of_field(field_of(meta_graph, 1), 4) == std::vector<std::string_view>{"serve"};
  });
  return found != all.end() ? *found : all[0];
}

std::string_view find_signature(std::string_view meta_graph, const std::string& wanted) {
  Entries all = map_field_of(meta_graph, 5);
  all.erase("__saved_model_init_op");
  all.erase("__saved_model_train_op");
  if (all.empty()) {
    fail(
        "the SavedModel has no signature; export it with Keras's model.export(), or pass "
        "signatures to tf.saved_model.save");
  }
  if (wanted.empty() && all.size() == 1) return all.begin()->second;
  const std::string name = wanted.empty() ? "serving_default" : wanted;
  if (!all.contains(name)) {
    fail("the SavedModel has no signature \"{}\"; choose one of {}", name,
         join(all, [](const auto& entry) { return format("\"{}\"", entry.first); }));
  }
  return all.at(name);
}

// A signature keeps no order. This one puts "output_2" before "output_10".
bool comes_before(const Terminal& a, const Terminal& b) {
  const auto key = [](std::string_view name) {
    return std::tuple(name.substr(0, name.find_last_not_of("0123456789") + 1), name.size(), name);
  };
  return key(a.name) < key(b.name);
}

Terminals decode_terminals(const Entries& tensors, const proto::NodeNames& names) {
  Terminals terminals;
  for (const auto& [name, info] : tensors) {
    const std::string_view tensor = field_of(info, 1);
    if (tensor.empty()) fail("\"{}\" is a sparse or ragged tensor, which is not supported", name);
    const std::optional<proto::Endpoint> endpoint = names.tensor(tensor);
    if (!endpoint) fail("the signature names \"{}\", which nothing defines", tensor);
    terminals.push_back({std::string(name), *endpoint});
  }
  std::sort(terminals.begin(), terminals.end(), comes_before);
  return terminals;
}

// The key from which `value` is restored, if it is.
std::optional<std::string> key_of(const proto::Graph& graph, proto::Endpoint value) {
  constexpr int kMaxIdentities = 8;
  for (int step = 0; step < kMaxIdentities; ++step) {
    const proto::Node& node = graph.nodes[value.node];
    if (node.op == "RestoreV2" && node.inputs.size() > 1) {
      const auto* keys = find_attribute<proto::List>(graph.nodes[node.inputs[1].node], "value");
      if (keys != nullptr && value.index < keys->texts.size()) return keys->texts[value.index];
    }
    if (node.op != "Identity" || node.inputs.empty()) break;
    value = node.inputs[0];
  }
  return std::nullopt;
}

// By the node that is assigned to.
std::map<int, std::string> restored_in(const proto::Graph& graph) {
  std::map<int, std::string> keys;
  for (const proto::Node& node : graph.nodes) {
    if ((node.op != "Assign" && node.op != "AssignVariableOp") || node.inputs.size() != 2) continue;
    if (auto key = key_of(graph, node.inputs[1])) keys[node.inputs[0].node] = std::move(*key);
  }
  return keys;
}

// Only the nodes that restore the variables tell where each is saved. TF1 puts them in the main
// graph, and TF2 in a function to which it passes the variables.
std::map<int, std::string> checkpoint_keys(const proto::Model& model, std::optional<int> restore) {
  std::map<int, std::string> keys = restored_in(model.graph);
  if (!restore) return keys;
  const proto::Node& call = model.graph.nodes[*restore];
  const auto* name = find_attribute<proto::FunctionName>(call, "f");
  if (name == nullptr || !model.functions.contains(name->name)) return keys;
  for (const auto& [argument, key] : restored_in(model.functions.at(name->name).body)) {
    if (argument < call.inputs.size()) keys[call.inputs[argument].node] = key;
  }
  return keys;
}

}  // namespace

Contents decode_saved_model(std::string_view bytes, const std::string& signature,
                            Storage& storage) {
  const std::string_view meta_graph = find_meta_graph(bytes);
  const std::string_view chosen = find_signature(meta_graph, signature);
  Contents contents{proto::decode_graph(field_of(meta_graph, 2), storage)};
  const proto::NodeNames names(contents.model.graph);
  contents.signature = {decode_terminals(map_field_of(chosen, 1), names),
                        decode_terminals(map_field_of(chosen, 2), names)};
  const std::string_view saver = field_of(meta_graph, 3);
  contents.checkpoint_keys = checkpoint_keys(contents.model, names.node(field_of(saver, 3)));
  return contents;
}

}  // namespace kiln::tf
