#include "import/onnx/schedule.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"

namespace kiln::onnx {
namespace {

// The place in the graph of the node that makes each name.
using Producers = std::unordered_map<std::string_view, size_t>;

Producers find_producers(const proto::Graph& graph) {
  const NameSet predefined = inputs_and_initializers(graph);
  Producers producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (name.empty()) continue;
      if (predefined.contains(name) || !producers.emplace(name, i).second) {
        fail(R"(node "{}" defines "{}" a second time)", graph.nodes[i].name, name);
      }
    }
  }
  return producers;
}

// For each node that is needed, the nodes that it reads from.
using Dependencies = std::map<size_t, std::vector<size_t>>;

// A depth-first search with a stack of its own, since graphs can be very deep.
std::vector<const proto::Node*> in_order(const proto::Graph& graph, Dependencies dependencies) {
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(graph.nodes.size(), State::New);
  std::vector<const proto::Node*> order;
  for (const auto& root : dependencies) {
    if (states[root.first] == State::Done) continue;
    for (std::vector<size_t> path = {root.first}; !path.empty();) {
      const size_t node = path.back();
      std::vector<size_t>& pending = dependencies.at(node);
      if (pending.empty()) {
        states[node] = State::Done;
        order.push_back(&graph.nodes[node]);
        path.pop_back();
        continue;
      }
      states[node] = State::Open;
      const size_t next = pending.back();
      pending.pop_back();
      if (states[next] == State::Open) {
        fail("the graph has a cycle through node \"{}\"", graph.nodes[next].name);
      }
      if (states[next] == State::New) path.push_back(next);
    }
  }
  return order;
}

}  // namespace

Schedule schedule(const proto::Graph& graph, const Names& wanted, const NameSet& given) {
  Producers producers = find_producers(graph);
  for (const std::string_view name : given) producers.erase(name);

  Schedule result;
  Dependencies dependencies;
  NameSet seen = given;
  for (Names pending = wanted; !pending.empty();) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (!seen.insert(name).second) continue;
    const auto producer = producers.find(name);
    if (producer == producers.end()) {
      result.free_names.push_back(name);
      continue;
    }
    const auto [entry, is_new] = dependencies.try_emplace(producer->second);
    if (!is_new) continue;
    for (const std::string_view read : names_read_by(graph.nodes[producer->second])) {
      pending.push_back(read);
      if (producers.contains(read)) entry->second.push_back(producers.at(read));
    }
  }
  result.nodes = in_order(graph, std::move(dependencies));
  return result;
}

Names names_of(const std::vector<proto::ValueInfo>& values) {
  Names names;
  for (const proto::ValueInfo& value : values) names.emplace_back(value.name);
  return names;
}

NameSet inputs_and_initializers(const proto::Graph& graph) {
  NameSet names;
  for (const proto::ValueInfo& input : graph.inputs) names.insert(input.name);
  for (const StoredTensor& tensor : graph.initializers) names.insert(tensor.name);
  return names;
}

Names names_read_by(const proto::Node& node) {
  Names names;
  for (const std::string& input : node.inputs) {
    if (!input.empty()) names.emplace_back(input);
  }
  for (const proto::Graph* body : subgraphs(node)) {
    const Names captured =
        schedule(*body, names_of(body->outputs), inputs_and_initializers(*body)).free_names;
    names.insert(names.end(), captured.begin(), captured.end());
  }
  return names;
}

}  // namespace kiln::onnx
