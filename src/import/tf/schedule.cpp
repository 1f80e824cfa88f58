#include "import/tf/schedule.h"

#include "base/error.h"

namespace kiln::tf {
namespace {

class Walk {
 public:
  Walk(const proto::Graph& graph, const proto::Endpoints& given)
      : graph_(graph), given_(given.begin(), given.end()), states_(graph.nodes.size()) {}

  void want(proto::Endpoint endpoint) {
    if (!given_.contains(endpoint)) roots_.push_back(endpoint.node);
  }
  void want_effect(int node) { roots_.push_back(node); }

  std::vector<int> finish() {
    // A visit adds the back edges that it finds to the roots.
    for (size_t i = 0; i < roots_.size(); ++i) visit(roots_[i]);  // NOLINT(modernize-loop-convert)
    return std::move(order_);
  }

 private:
  enum class State : uint8_t { New, Open, Done };

  void visit(int root) {
    struct Step {
      int node;
      bool is_leaving;
    };
    std::vector<Step> stack = {{root, false}};
    while (!stack.empty()) {
      const auto [node, is_leaving] = stack.back();
      stack.pop_back();
      if (is_leaving) {
        states_[node] = State::Done;
        order_.push_back(node);
        continue;
      }
      if (states_[node] == State::Done) continue;
      if (states_[node] == State::Open) {
        fail("node \"{}\" depends on itself", graph_.nodes[node].name);
      }
      states_[node] = State::Open;
      stack.push_back({node, true});
      const std::vector<int> before = predecessors(graph_.nodes[node], given_);
      for (auto other = before.rbegin(); other != before.rend(); ++other) {
        if (graph_.nodes[*other].op == "NextIteration") {
          roots_.push_back(*other);
        } else {
          stack.push_back({*other, false});
        }
      }
    }
  }

  const proto::Graph& graph_;
  std::set<proto::Endpoint> given_;
  std::vector<State> states_;
  std::vector<int> roots_;
  std::vector<int> order_;
};

}  // namespace

std::span<const proto::Endpoint> inputs_read_by(const proto::Node& node) {
  const std::span<const proto::Endpoint> all = node.inputs;
  // prepare_assertions() makes a Const or a NoOp of some nodes that have inputs.
  if (node.op == "Const" || node.op == "NoOp" || node.op == "PrintV2") return {};
  return (node.op == "Assert" || node.op == "Print") && !all.empty() ? all.first(1) : all;
}

std::vector<int> predecessors(const proto::Node& node, const std::set<proto::Endpoint>& given) {
  std::vector<int> nodes;
  for (const proto::Endpoint input : inputs_read_by(node)) {
    if (!given.contains(input)) nodes.push_back(input.node);
  }
  for (const int other : node.control_inputs) {
    if (!given.contains({other, 0})) nodes.push_back(other);
  }
  return nodes;
}

std::vector<int> schedule(const proto::Graph& graph, const proto::Endpoints& wanted,
                          const proto::Endpoints& given) {
  Walk walk(graph, given);
  for (const proto::Endpoint endpoint : wanted) walk.want(endpoint);
  return walk.finish();
}

std::vector<int> schedule(const proto::Function& function) {
  Walk walk(function.body, function.arguments);
  for (const proto::Endpoint endpoint : function.results) walk.want(endpoint);
  for (const int node : function.control_results) walk.want_effect(node);
  return walk.finish();
}

std::vector<std::string_view> callees(const proto::Node& node) {
  std::vector<std::string_view> names;
  for (const auto& [key, value] : node.attributes) {
    if (const auto* function = std::get_if<proto::FunctionName>(&value)) {
      names.emplace_back(function->name);
    } else if (const auto* list = std::get_if<proto::List>(&value)) {
      for (const proto::FunctionName& listed : list->functions) names.emplace_back(listed.name);
    }
  }
  return names;
}

}  // namespace kiln::tf
