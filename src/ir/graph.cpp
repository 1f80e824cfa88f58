#include "ir/graph.h"

#include <algorithm>

#include "base/error.h"
#include "ir/node_budget.h"

namespace kiln {
namespace {

void check_rank(const Type& type) {
  constexpr int kMaxRank = 64;  // as in numpy
  if (type.rank() > kMaxRank)
    fail("a tensor has {} axes, but at most {} are supported", type.rank(), kMaxRank);
}

}  // namespace

void merge_into(Origin& origin, const Origin& more) {
  for (const auto& source : more) {
    if (std::find(origin.begin(), origin.end(), source) == origin.end()) origin.push_back(source);
  }
}

std::string to_string(const Origin& origin) {
  if (origin.empty()) return "a generated node";
  return (origin.size() == 1 ? "node " : "nodes ") + join(origin, [](const auto& source) {
           return format("\"{}\" ({})", source->name, source->kind);
         });
}

Node::Node(Op op, Values inputs, Regions regions, Origin origin)
    : op_(std::move(op)),
      inputs_(std::move(inputs)),
      places_among_users_(inputs_.size()),
      regions_(std::move(regions)),
      origin_(std::move(origin)) {}

Value Graph::add_parameter(Type type, std::string name) {
  check_rank(type);
  definitions_.push_back(
      {std::move(type), this, nullptr, static_cast<int>(parameters_.size()), std::move(name)});
  return parameters_.emplace_back(&definitions_.back());
}

void Graph::set_outputs(Values outputs) {
  for (const Value value : outputs_) --value.definition_->output_uses;
  outputs_ = std::move(outputs);
  for (const Value value : outputs_) ++value.definition_->output_uses;
}

Node& Graph::insert(Node* before, Op op, Values inputs, Origin origin, Regions regions) {
  NodeBudget::spend_one();
  Types types = op.infer(types_of(inputs));
  for (const Type& type : types) check_rank(type);
  const auto place =
      nodes_.emplace(before != nullptr ? before->place_ : nodes_.end(), std::move(op),
                     std::move(inputs), std::move(regions), std::move(origin));
  Node& node = *place;
  node.place_ = place;
  for (size_t i = 0; i < node.inputs_.size(); ++i) begin_use(node, i);
  for (Type& type : types) {
    node.definitions_.push_back(
        {std::move(type), this, &node, static_cast<int>(node.outputs_.size())});
    node.outputs_.emplace_back(&node.definitions_.back());
  }
  return node;
}

void Graph::set_input(Node& node, size_t index, Value value) {
  end_use(node, index);
  node.inputs_[index] = value;
  begin_use(node, index);
}

void Graph::replace_uses(Value old_value, Value new_value) {
  if (old_value == new_value) return;
  Value::Definition& old = *old_value.definition_;
  for (size_t i = 0; i < old.users.size(); ++i) {
    old.users[i]->inputs_[old.user_inputs[i]] = new_value;
    begin_use(*old.users[i], old.user_inputs[i]);
  }
  old.users.clear();
  old.user_inputs.clear();
  if (old_value.is_output()) std::replace(outputs_.begin(), outputs_.end(), old_value, new_value);
  new_value.definition_->output_uses += std::exchange(old.output_uses, 0);
}

void Graph::erase(Node& node) {
  for (const Value result : node.outputs_) {
    if (result.use_count() > 0) fail("cannot erase a {} whose result is in use", node.op().name());
  }
  for (size_t i = 0; i < node.inputs_.size(); ++i) end_use(node, i);
  nodes_.erase(node.place_);
}

void Graph::begin_use(Node& node, size_t index) {
  Value::Definition& used = *node.inputs_[index].definition_;
  node.places_among_users_[index] = used.users.size();
  used.users.push_back(&node);
  used.user_inputs.push_back(index);
}

// The last use moves into the gap.
void Graph::end_use(Node& node, size_t index) {
  Value::Definition& used = *node.inputs_[index].definition_;
  const size_t gap = node.places_among_users_[index];
  used.users[gap] = used.users.back();
  used.user_inputs[gap] = used.user_inputs.back();
  used.users[gap]->places_among_users_[used.user_inputs[gap]] = gap;
  used.users.pop_back();
  used.user_inputs.pop_back();
}

Types types_of(const Values& values) {
  Types types;
  types.reserve(values.size());
  for (const Value value : values) {
    if (!value) fail("input {} is missing", types.size());
    types.push_back(value.type());
  }
  return types;
}

}  // namespace kiln
