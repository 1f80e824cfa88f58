#include "import/tf/link.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "import/tf/output_names.h"

namespace kiln::tf::proto {
namespace {

// "a:b:c" is "a:b" and "c"; "a" is "a" and "".
std::pair<std::string_view, std::string_view> split_last(std::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, {}};
  return {name.substr(0, colon), name.substr(colon + 1)};
}

std::optional<int> to_index(std::string_view digits) {
  uint16_t index = 0;
  const auto [last, error] = std::from_chars(digits.begin(), digits.end(), index);
  return error == std::errc{} && last == digits.end() ? std::optional<int>(index) : std::nullopt;
}

class Linker {
 public:
  Linker(Graph& graph, const UnlinkedFunctions& functions)
      : graph_(graph), functions_(functions), names_(graph) {}

  int node(std::string_view name) const {
    const std::optional<int> found = names_.node(name);
    if (!found) fail("there is no node \"{}\"", name);
    return *found;
  }

  // In a function, the name may also be "node:output:index".
  Endpoint tensor(std::string_view name) const {
    if (const std::optional<Endpoint> found = names_.tensor(name)) return *found;
    const auto [list, digits] = split_last(name);
    const auto [node_name, output] = split_last(list);
    const std::optional<int> index = to_index(digits);
    const std::optional<int> found = names_.node(node_name);
    if (!found || !index) fail("nothing defines \"{}\"", name);
    return {*found, first_of(output, graph_.nodes[*found].op) + *index};
  }

  void link(const std::vector<std::vector<std::string_view>>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      Node& reader = graph_.nodes[i];
      with_context([&] { return format("node \"{}\"", reader.name); },
                   [&] { link(reader, inputs[i]); });
    }
  }

 private:
  void link(Node& reader, const std::vector<std::string_view>& inputs) const {
    for (const std::string_view name : inputs) {
      if (name.starts_with('^')) {
        reader.control_inputs.push_back(node(name.substr(1)));
      } else {
        reader.inputs.push_back(tensor(name));
      }
    }
  }

  int first_of(std::string_view output, std::string_view op) const {
    const auto function = functions_.find(op);
    const std::vector<std::string_view> names =
        function != functions_.end() ? function->second.output_names : output_names(op);
    if (names.empty()) return 0;
    const auto found = std::find(names.begin(), names.end(), output);
    if (found == names.end()) fail("{} has no output \"{}\"", op, output);
    return static_cast<int>(found - names.begin());
  }

  Graph& graph_;
  const UnlinkedFunctions& functions_;
  NodeNames names_;
};

void spell_out_calls(Graph& graph, const UnlinkedFunctions& functions) {
  for (Node& node : graph.nodes) {
    if (!functions.contains(node.op)) continue;
    node.attributes["f"] = FunctionName{node.op};
    node.op = "PartitionedCall";
  }
}

Function link_function(UnlinkedFunction& unlinked, const UnlinkedFunctions& functions) {
  Function function{.body = std::move(unlinked.body.graph)};
  Linker linker(function.body, functions);
  linker.link(unlinked.body.inputs);
  for (int i = 0; i < unlinked.argument_count; ++i) function.arguments.push_back({i, 0});
  for (const auto name : unlinked.results) function.results.push_back(linker.tensor(name));
  for (const auto name : unlinked.control_results) {
    function.control_results.push_back(linker.node(name));
  }
  spell_out_calls(function.body, functions);
  return function;
}

}  // namespace

NodeNames::NodeNames(const Graph& graph) {
  for (int i = 0; i < graph.nodes.size(); ++i) {
    const std::string& name = graph.nodes[i].name;
    if (!nodes_.emplace(name, i).second) fail("two nodes have the name \"{}\"", name);
  }
}

std::optional<int> NodeNames::node(std::string_view name) const {
  const auto found = nodes_.find(name);
  return found != nodes_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Endpoint> NodeNames::tensor(std::string_view name) const {
  if (const std::optional<int> found = node(name)) return Endpoint{*found, 0};
  const auto [node_name, digits] = split_last(name);
  const std::optional<int> found = node(node_name);
  const std::optional<int> index = to_index(digits);
  return found && index ? std::optional(Endpoint{*found, *index}) : std::nullopt;
}

Model link(UnlinkedGraph graph, UnlinkedFunctions functions) {
  Model model{.graph = std::move(graph.graph)};
  Linker(model.graph, functions).link(graph.inputs);
  spell_out_calls(model.graph, functions);
  for (auto& entry : functions) {
    model.functions.emplace(entry.first,
                            with_context([&] { return format("function \"{}\"", entry.first); },
                                         [&] { return link_function(entry.second, functions); }));
  }
  return model;
}

}  // namespace kiln::tf::proto
