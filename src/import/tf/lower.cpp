#include "import/tf/lower.h"

#include "import/tf/registry.h"
#include "import/tf/schedule.h"

namespace kiln::tf {

Items lower(const proto::Model& model, Builder& b, const proto::Endpoints& inputs,
            const Items& arguments, const proto::Endpoints& outputs) {
  return Scope(model, model.graph, b, "")
      .build(schedule(model.graph, outputs, inputs), inputs, arguments, outputs);
}

Scope::Scope(const proto::Model& model, const proto::Graph& graph, Builder& b, std::string path)
    : model_(model), graph_(graph), b_(b), path_(std::move(path)) {}

Items Scope::build(const std::vector<int>& nodes, const proto::Endpoints& inputs,
                   const Items& arguments, const proto::Endpoints& outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) define(inputs[i], arguments[i]);
  for (const int node : nodes) import(node);
  Items results;
  for (const proto::Endpoint output : outputs) results.push_back(item(output));
  return results;
}

// Opening the model has checked that the function exists, and that calls nest only so deep.
Items Scope::call(std::string_view name, Builder& b, const Items& arguments) {
  const proto::Function& function = model_.functions.find(name)->second;
  if (arguments.size() != function.arguments.size()) {
    fail("function \"{}\" has {} inputs, but is given {}", name, function.arguments.size(),
         arguments.size());
  }
  Items results = Scope(model_, function.body, b, origin_[0]->name + "/")
                      .build(schedule(function), function.arguments, arguments, function.results);
  b.set_origin(origin_);
  return results;
}

// The first definition stands, so that a cut hides the output that it replaces.
void Scope::define(proto::Endpoint endpoint, const Item& item) {
  if (!item || !items_.emplace(endpoint, item).second) return;
  // An operator that does nothing gives back its input, which keeps its name.
  if (item.is_tensor() && item.tensor().name().empty()) {
    const std::string& name = graph_.nodes[endpoint.node].name;
    item.tensor().set_name(endpoint.index == 0 ? name : format("{}:{}", name, endpoint.index));
  }
}

const Item& Scope::item(proto::Endpoint endpoint) const {
  const auto found = items_.find(endpoint);
  if (found == items_.end()) {
    const proto::Node& node = graph_.nodes[endpoint.node];
    fail("output {} of node \"{}\" ({}) does not exist or is not supported", endpoint.index,
         node.name, node.op);
  }
  return found->second;
}

void Scope::import(int index) {
  const proto::Node& node = graph_.nodes[index];
  origin_ = {std::make_shared<const SourceNode>(SourceNode{path_ + node.name, node.op})};
  b_.set_origin(origin_);
  const Items results = with_context([&] { return format("node \"{}\" ({})", node.name, node.op); },
                                     [&] {
                                       const Operator* op = find_operator(node.op);
                                       if (op == nullptr) fail("the operator is not supported");
                                       Items inputs;
                                       for (const proto::Endpoint input : inputs_read_by(node))
                                         inputs.push_back(item(input));
                                       return op->import(Node(node, std::move(inputs), *this), b_);
                                     });
  for (int i = 0; i < results.size(); ++i) define({index, i}, results[i]);
  b_.set_origin({});
}

}  // namespace kiln::tf
