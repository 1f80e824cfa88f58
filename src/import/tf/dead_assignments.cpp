// Follows data, but not control inputs, backwards and through functions. All calls of a function
// are taken together, and every choice of a branch counts as a result. Both err toward keeping an
// assignment, and so toward refusing the model.
#include "import/tf/dead_assignments.h"

#include <algorithm>

#include "import/tf/inspect.h"
#include "import/tf/schedule.h"

namespace kiln::tf {
namespace {

bool is_assignment(std::string_view op) {
  return op == "AssignVariableOp" || op == "AssignAddVariableOp" || op == "AssignSubVariableOp";
}

bool is_loop(std::string_view op) { return op == "While" || op == "StatelessWhile"; }

bool is_conditional(std::string_view op) {
  return op == "If" || op == "StatelessIf" || op == "Case" || op == "StatelessCase";
}

// The input that decides whether a run fails, or which nodes run.
std::optional<size_t> deciding_input(std::string_view op) {
  if (op == "Assert" || op.starts_with("CheckNumerics") || is_conditional(op)) return 0;
  if (op == "Switch" || op == "RefSwitch" || op == "_SwitchN") return 1;
  return std::nullopt;
}

// Handles with one shared name are one variable.
std::string_view variable_name(const proto::Node& node) {
  const auto* shared = find_attribute<std::string>(node, "shared_name");
  return shared != nullptr && !shared->empty() ? *shared : node.name;
}

// A tensor of the main graph or of a function.
struct Place {
  const proto::Graph* graph;
  proto::Endpoint tensor;

  friend auto operator<=>(const Place&, const Place&) = default;
};

using Places = std::vector<Place>;

class DataFlow {
 public:
  DataFlow(proto::Model& model, const proto::Endpoints& wanted, const proto::Endpoints& given)
      : functions_(model.functions) {
    for (const proto::Endpoint tensor : wanted) results_.push_back({&model.graph, tensor});
    for (const proto::Endpoint tensor : given) given_.insert({&model.graph, tensor});
    for (const int index : schedule(model.graph, wanted, given)) add(model.graph, index);
    while (!pending_.empty()) {
      proto::Function& function = *pending_.back();
      pending_.pop_back();
      for (const int index : schedule(function)) add(function.body, index);
    }
  }

  void drop_dead_assignments() {
    if (assignments_.empty()) return;
    const std::set<std::string_view> read = origins_of(results_);
    Places handles;
    for (const auto& [node, handle] : assignments_) handles.push_back(handle);
    // One that is read has the model refused, whatever becomes of the others.
    const auto is_read = [&](std::string_view name) { return read.contains(name); };
    if (std::ranges::any_of(origins_of(handles), is_read)) return;
    for (const auto& [node, handle] : assignments_) node->op = "NoOp";
  }

 private:
  void add(proto::Graph& graph, int index) {
    proto::Node& node = graph.nodes[index];
    Places inputs;
    for (const proto::Endpoint input : node.inputs) inputs.push_back({&graph, input});
    if (is_assignment(node.op) && !inputs.empty()) assignments_.emplace_back(&node, inputs[0]);
    if (const auto i = deciding_input(node.op); i && *i < inputs.size())
      results_.push_back(inputs[*i]);

    if (is_loop(node.op)) {
      add_loop(graph, index, inputs);
    } else if (is_conditional(node.op) || node.op.ends_with("PartitionedCall")) {
      if (is_conditional(node.op) && !inputs.empty()) inputs.erase(inputs.begin());
      for (const std::string_view name : callees(node)) connect(graph, index, call(name, inputs));
    }
  }

  // An output stands for its variable in every iteration.
  void add_loop(const proto::Graph& graph, int index, const Places& inputs) {
    Places variables;
    for (int i = 0; i < inputs.size(); ++i) variables.push_back({&graph, {index, i}});
    const auto call_attribute = [&](std::string_view attribute) {
      const auto* function = find_attribute<proto::FunctionName>(graph.nodes[index], attribute);
      return function != nullptr ? call(function->name, variables) : Places();
    };
    connect(graph, index, inputs);
    connect(graph, index, call_attribute("body"));
    for (const Place& condition : call_attribute("cond")) results_.push_back(condition);
  }

  // Gives the function's results.
  Places call(std::string_view name, const Places& arguments) {
    const auto found = functions_.find(name);
    if (found == functions_.end()) return {};
    proto::Function& function = found->second;
    if (called_.insert(&function).second) pending_.push_back(&function);
    for (size_t i = 0; i < std::min(arguments.size(), function.arguments.size()); ++i)
      links_[{&function.body, function.arguments[i]}].push_back(arguments[i]);
    Places results;
    for (const proto::Endpoint result : function.results)
      results.push_back({&function.body, result});
    return results;
  }

  // Each output of the node may come from the source of the same position.
  void connect(const proto::Graph& graph, int index, const Places& sources) {
    for (int i = 0; i < sources.size(); ++i) links_[{&graph, {index, i}}].push_back(sources[i]);
  }

  // The names of the variables, constants and inputs from which `places` are computed.
  std::set<std::string_view> origins_of(Places places) const {
    std::set<std::string_view> names;
    std::set<Place> seen;
    while (!places.empty()) {
      const Place place = places.back();
      places.pop_back();
      if (!seen.insert(place).second) continue;
      const proto::Node& node = place.graph->nodes[place.tensor.node];
      const auto link = links_.find(place);
      if (given_.contains(place) || (link == links_.end() && node.inputs.empty())) {
        names.insert(variable_name(node));
      } else if (link != links_.end()) {
        places.insert(places.end(), link->second.begin(), link->second.end());
      } else {
        for (const proto::Endpoint input : node.inputs) places.push_back({place.graph, input});
      }
    }
    return names;
  }

  proto::Functions& functions_;
  std::set<const proto::Function*> called_;
  std::vector<proto::Function*> pending_;
  std::set<Place> given_;
  Places results_;
  std::map<Place, Places> links_;  // the sources of arguments, and of the outputs of calls
  std::vector<std::pair<proto::Node*, Place>> assignments_;  // each with its variable's handle
};

}  // namespace

void drop_dead_assignments(proto::Model& model, const proto::Endpoints& wanted,
                           const proto::Endpoints& given) {
  DataFlow(model, wanted, given).drop_dead_assignments();
}

}  // namespace kiln::tf
