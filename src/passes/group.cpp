#include "passes/group.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "ops/fused.h"
#include "ops/reduce.h"

namespace kiln {
namespace {

// A group grows until a node outside it needs one of its values, and then runs in the place of its
// last node. So it runs after all that it reads and before all that reads it, and no cycle arises.
struct Group {
  std::vector<Node*> nodes;  // in an order in which they can run
  Shape shape;               // of the space that its kernel walks
  std::optional<Axes> reduced;
  const Node* anchor = nullptr;
  bool has_lookup = false;
  bool is_open = true;

  // That of the values which have one element for each row.
  Shape row_shape() const {
    Shape rows = shape;
    for (const int axis : reduced.value_or(Axes())) rows[axis] = 1;
    return rows;
  }
};

Group group_of_one(Node& node, Role role) {
  Group group{{&node}, node.output().shape()};
  if (role == Role::Reduction) {
    group.shape = node.input(0).shape();
    group.reduced = node.as<Reduce>()->axes;
  }
  if (role == Role::Anchor) group.anchor = &node;
  group.has_lookup = role == Role::Lookup;
  return group;
}

// Of an operand and a result. Their sizes agree at run time wherever the operand is not broadcast.
bool same_extent(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return (x == 1) == (y == 1); });
}

bool shapes_fit(const Group& producer, const Group& consumer) {
  if (producer.reduced && consumer.reduced) {
    return producer.reduced == consumer.reduced && producer.shape == consumer.shape;
  }
  if (producer.reduced) {
    return consumer.shape == producer.shape || consumer.shape == producer.row_shape();
  }
  if (consumer.reduced && producer.shape == consumer.row_shape()) return true;
  return same_extent(producer.shape, consumer.shape);
}

bool takes_anchor(const Group& group) {
  return group.anchor == nullptr && !group.has_lookup && !group.reduced;
}

bool is_used_outside(Value value, const std::vector<Node*>& nodes) {
  return value.is_output() || std::ranges::any_of(value.users(), [&](const Node* user) {
           return std::ranges::count(nodes, user) == 0;
         });
}

// How many tensors a kernel of both groups would read or write.
size_t joint_tensor_count(const Group& a, const Group& b) {
  std::vector<Node*> nodes = a.nodes;
  nodes.insert(nodes.end(), b.nodes.begin(), b.nodes.end());
  std::unordered_set<Value> tensors;
  for (const Node* node : nodes) {
    for (const Value input : node->inputs()) {
      if (std::ranges::count(nodes, input.node()) == 0) tensors.insert(input);
    }
    if (is_used_outside(node->output(), nodes)) tensors.insert(node->output());
  }
  return tensors.size();
}

class Grouper {
 public:
  explicit Grouper(const GroupingRules& rules) : rules_(rules) {}

  void add(Node& node) {
    const Role role = rules_.role(node);
    if (role == Role::Prologue) return prologues_.push_back(&node);
    const size_t from_memory = role == Role::Alone || role == Role::Anchor ? node.inputs().size()
                               : role == Role::Lookup                      ? 1
                                                                           : 0;
    for (size_t i = 0; i < from_memory; ++i) {
      if (Group* producer = open_producer(node.input(i))) producer->is_open = false;
    }
    if (role == Role::Alone) return;

    Group& group = groups_.emplace_back(group_of_one(node, role));
    group.nodes.insert(group.nodes.begin(), prologues_.begin(), prologues_.end());
    prologues_.clear();
    const std::vector<Group*> producers = open_producers(group);
    for (const Node* member : group.nodes) group_of_[member] = &group;
    for (Group* producer : producers) {
      if (can_merge(*producer, group)) merge(*producer, group);
      producer->is_open = false;
    }
  }

  const std::deque<Group>& groups() const { return groups_; }

 private:
  Group* open_producer(Value value) const {
    const auto found = group_of_.find(value.node());
    return found != group_of_.end() && found->second->is_open ? found->second : nullptr;
  }

  // Those that are the better partners come first: reductions, whose rows are still in cache.
  std::vector<Group*> open_producers(const Group& group) const {
    Values inputs;
    for (const Node* node : group.nodes) {
      inputs.insert(inputs.end(), node->inputs().begin(), node->inputs().end());
    }
    std::vector<Group*> producers;
    for (const Value input : inputs) {
      Group* producer = open_producer(input);
      if (producer != nullptr && std::ranges::count(producers, producer) == 0) {
        producers.insert(producer->reduced ? producers.begin() : producers.end(), producer);
      }
    }
    return producers;
  }

  bool can_merge(const Group& producer, const Group& consumer) const {
    if (producer.nodes.size() + consumer.nodes.size() > rules_.max_nodes) return false;
    if (producer.anchor != nullptr && !takes_anchor(consumer)) return false;
    if (consumer.anchor != nullptr && !takes_anchor(producer)) return false;
    if (!shapes_fit(producer, consumer)) return false;
    return !rules_.max_tensors || joint_tensor_count(producer, consumer) <= *rules_.max_tensors;
  }

  void merge(Group& producer, Group& consumer) {
    for (const Node* node : producer.nodes) group_of_[node] = &consumer;
    consumer.nodes.insert(consumer.nodes.begin(), producer.nodes.begin(), producer.nodes.end());
    if (producer.reduced) {
      consumer.shape = producer.shape;
      consumer.reduced = producer.reduced;
    }
    if (producer.anchor != nullptr) consumer.anchor = producer.anchor;
    consumer.has_lookup |= producer.has_lookup;
    producer.nodes.clear();
  }

  const GroupingRules& rules_;
  std::deque<Group> groups_;
  std::vector<Node*> prologues_;  // of the next node
  std::unordered_map<const Node*, Group*> group_of_;
};

std::optional<int> anchor_place(const Group& group) {
  if (group.anchor == nullptr) return std::nullopt;
  return std::ranges::find(group.nodes, group.anchor) - group.nodes.begin();
}

// Replaces the nodes by one Fused node, in the place of the last.
void outline(Graph& graph, const Group& group) {
  const std::vector<Node*>& nodes = group.nodes;
  auto body = std::make_unique<Graph>();
  std::unordered_map<Value, Value> inside;
  Values inputs;
  Values results;
  Values outputs;
  Origin origin;
  for (const Node* node : nodes) {
    Values operands;
    for (const Value input : node->inputs()) {
      if (!inside.contains(input)) {
        inside[input] = body->add_parameter(input.type(), input.name());
        inputs.push_back(input);
      }
      operands.push_back(inside[input]);
    }
    const Value result = node->output();
    inside[result] = body->insert(nullptr, node->op(), operands, node->origin()).output();
    merge_into(origin, node->origin());
    if (is_used_outside(result, nodes)) {
      results.push_back(result);
      outputs.push_back(inside[result]);
    }
  }
  body->set_outputs(outputs);

  Regions regions;
  regions.push_back(std::move(body));
  const Node& fused = graph.insert(nodes.back(), Fused{types_of(results), anchor_place(group)},
                                   inputs, origin, std::move(regions));
  for (size_t i = 0; i < results.size(); ++i) {
    fused.output(i).set_name(results[i].name());
    graph.replace_uses(results[i], fused.output(i));
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) graph.erase(**node);
}

}  // namespace

void group(Graph& graph, const GroupingRules& rules) {
  Grouper grouper(rules);
  for (Node& node : graph.nodes()) {
    for (const auto& region : node.regions()) group(*region, rules);
    grouper.add(node);
  }
  for (const Group& found : grouper.groups()) {
    if (!found.nodes.empty()) outline(graph, found);
  }
}

}  // namespace kiln
