#include "import/tf/lower.h"

#include "import/tf/nesting.h"
#include "import/tf/registry.h"
#include "import/tf/schedule.h"
#include "import/tf/text.h"
#include "ops/check.h"

namespace kiln::tf {

Items lower(const proto::Model& model, Builder& b, const RandomStreams& streams, Freedom freedom,
            const proto::Endpoints& inputs, const Items& arguments,
            const proto::Endpoints& outputs) try {
  return Scope(model, model.graph, b, streams, freedom, "")
      .build(schedule(model.graph, outputs, inputs), inputs, arguments, outputs);
} catch (const Error& error) {
  // An assertion that is sure to fail says more than the error that it was meant to forestall.
  for (const kiln::Node& node : b.graph().nodes()) {
    const auto* check = node.as<Check>();
    if (check != nullptr && never(check->condition))
      fail("{}: {} (and so {})", to_string(node.origin()), check->message, error.what());
  }
  throw;
}

Items lower_alone(const proto::Node& node, Builder& b, const RandomStreams& streams,
                  Freedom freedom, const Items& inputs) {
  if (!callees(node).empty() || node.op == "Assert") fail("it needs a whole TensorFlow graph");
  const proto::Model none;
  return Scope(none, none.graph, b, streams, freedom, "").apply(node, inputs);
}

Scope::Scope(const proto::Model& model, const proto::Graph& graph, Builder& b,
             RandomStreams streams, Freedom freedom, std::string path)
    : model_(model),
      graph_(graph),
      b_(b),
      streams_(std::move(streams)),
      freedom_(freedom),
      path_(std::move(path)) {}

Items Scope::build(const std::vector<int>& nodes, const proto::Endpoints& inputs,
                   const Items& arguments, const proto::Endpoints& outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) define(inputs[i], arguments[i]);
  const Nesting nesting(graph_, nodes, inputs);
  for (const proto::Endpoint output : outputs) {
    if (nesting.context_of(output) == Nesting::kTop) continue;
    fail(
        "node \"{}\" is inside a branch or a loop, so it cannot be an output; name the Merge or "
        "the Exit that follows it",
        graph_.nodes[output.node].name);
  }
  nesting_ = &nesting;
  import_all(nesting.top_nodes());
  nesting_ = nullptr;
  return items(outputs);
}

// Opening the model has checked that the function exists, and that calls nest only so deep.
Items Scope::call(std::string_view name, Builder& b, const Items& arguments) {
  const proto::Function& function = model_.functions.find(name)->second;
  if (arguments.size() != function.arguments.size()) {
    fail("function \"{}\" has {} inputs, but is given {}", name, function.arguments.size(),
         arguments.size());
  }
  const std::string& caller = origin_[0]->name;
  Items results =
      Scope(model_, function.body, b, streams_.inside(caller, name), freedom_, caller + "/")
          .build(schedule(function), function.arguments, arguments, function.results);
  b.set_origin(origin_);
  return results;
}

std::string Scope::spell(proto::Endpoint tensor) const {
  return tf::spell(graph_, tensor, [&](proto::Endpoint argument) {
    const Item* given = find(argument);
    return given != nullptr ? given->as<Text>() : nullptr;
  });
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

const Item* Scope::find(proto::Endpoint endpoint) const {
  if (const auto found = items_.find(endpoint); found != items_.end()) return &found->second;
  return outer_ != nullptr ? outer_->find(endpoint) : nullptr;
}

const Item& Scope::item(proto::Endpoint endpoint) const {
  const Item* found = find(endpoint);
  if (found == nullptr) {
    const proto::Node& node = graph_.nodes[endpoint.node];
    fail("output {} of node \"{}\" ({}) does not exist or is not supported", endpoint.index,
         node.name, node.op);
  }
  return *found;
}

Items Scope::items(const proto::Endpoints& endpoints) const {
  Items found;
  for (const proto::Endpoint endpoint : endpoints) found.push_back(item(endpoint));
  return found;
}

void Scope::import_all(const std::vector<int>& nodes) {
  for (auto next = nodes.begin(); next != nodes.end();) {
    const int first = *next;
    const int group = nesting_->group_of(first);
    std::vector<int> together = {*next++};
    while (group >= 0 && next != nodes.end() && nesting_->group_of(*next) == group)
      together.push_back(*next++);

    const proto::Node& node = graph_.nodes[first];
    origin_ = {std::make_shared<const SourceNode>(SourceNode{path_ + node.name, node.op})};
    b_.set_origin(origin_);
    with_context([&] { return format("node \"{}\" ({})", node.name, node.op); },
                 [&] {
                   const Nesting::Role role = nesting_->role_of(first);
                   if (role == Nesting::Role::Plain) import(first);
                   if (role == Nesting::Role::BranchResult) import_conditional(together);
                   if (role == Nesting::Role::LoopResult) import_loop(together);
                 });
    b_.set_origin({});
  }
}

Items Scope::apply(const proto::Node& node, Items inputs) {
  const Operator* op = find_complex_overload(node);
  if (op == nullptr) op = find_operator(node.op);
  if (op == nullptr) fail("the operator is not supported");
  return import_cases(b_, std::move(inputs), [&](Builder& b, Items given) {
    return op->import(Node(node, std::move(given), *this), b);
  });
}

void Scope::import(int index) {
  const proto::Node& node = graph_.nodes[index];
  const std::span<const proto::Endpoint> inputs = inputs_read_by(node);
  const Items results = apply(node, items({inputs.begin(), inputs.end()}));
  for (int i = 0; i < results.size(); ++i) define({index, i}, results[i]);
}

}  // namespace kiln::tf
