#include "import/tf/nesting.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "import/tf/schedule.h"

namespace kiln::tf {
namespace {

constexpr int kMaxDepth = 200;
constexpr int64_t kMaxBranches = 200;

template <class T>
const T& attribute(const proto::Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  const T* value = found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
  if (value == nullptr) fail("attribute \"{}\" is missing", name);
  return *value;
}

}  // namespace

int branch_count(const proto::Node& node) {
  if (node.op != "_SwitchN") return node.op == "Switch" || node.op == "RefSwitch" ? 2 : 0;
  const int64_t count = attribute<int64_t>(node, "num_outs");
  if (count < 1 || count > kMaxBranches)
    fail("it has {} branches, but must have 1 to {}", count, kMaxBranches);
  return static_cast<int>(count);
}

Nesting::Nesting(const proto::Graph& graph, const std::vector<int>& nodes,
                 const proto::Endpoints& given)
    : graph_(graph), given_(given.begin(), given.end()), places_(graph.nodes.size()) {
  for (const int index : nodes) {
    const proto::Node& node = graph.nodes[index];
    with_context([&] { return format("node \"{}\" ({})", node.name, node.op); },
                 [&] { place(index); });
  }
  order(nodes);
}

int Nesting::context_of(proto::Endpoint output) const {
  if (given_.contains(output)) return kTop;
  const Place& place = places_[output.node];
  if (place.opens < 0) return place.context;
  const int count = branch_count(graph_.nodes[output.node]);
  if (output.index >= std::max(count, 1))
    fail("node \"{}\" has no output {}", graph_.nodes[output.node].name, output.index);
  return place.opens + output.index;
}

proto::Endpoint Nesting::source_of(proto::Endpoint output) const {
  while (!given_.contains(output)) {
    const proto::Node& node = graph_.nodes[output.node];
    if (node.op != "Identity" || node.inputs.empty()) break;
    output = node.inputs[0];
  }
  return output;
}

bool Nesting::is_back_edge(proto::Endpoint input) const {
  return !given_.contains(input) && graph_.nodes[input.node].op == "NextIteration";
}

std::vector<int> Nesting::predecessors(int node) const {
  return tf::predecessors(graph_.nodes[node], given_);
}

bool Nesting::encloses(int outer, int inner) const {
  while (inner != outer && inner != kTop) inner = contexts_[inner].parent;
  return inner == outer;
}

int Nesting::innermost(int first, int second) const {
  if (encloses(first, second)) return second;
  if (encloses(second, first)) return first;
  fail("its inputs come from different branches or loops, with no Merge or Exit between them");
}

int Nesting::context_of_inputs(const proto::Node& node) const {
  int context = kTop;
  for (const proto::Endpoint input : inputs_read_by(node)) {
    if (!is_back_edge(input)) context = innermost(context, context_of(input));
  }
  // A Switch as a whole belongs to no branch.
  for (const int other : node.control_inputs) {
    const bool is_switch = branch_count(graph_.nodes[other]) > 0;
    context = innermost(context, is_switch ? context_of(other) : context_of({other, 0}));
  }
  return context;
}

int Nesting::add_context(const Context& context) {
  int depth = 0;
  for (int outer = context.parent; outer != kTop; outer = contexts_[outer].parent) ++depth;
  if (depth == kMaxDepth) fail("branches and loops nest more than {} deep", kMaxDepth);
  contexts_.push_back(context);
  return static_cast<int>(contexts_.size()) - 1;
}

// An Enter may take a constant from further out than the loop stands.
int Nesting::frame(const proto::Node& enter, int parent) {
  const auto [entry, is_new] = frames_.try_emplace(attribute<std::string>(enter, "frame_name"));
  if (is_new) entry->second = add_context({parent});
  const int id = entry->second;
  if (encloses(id, parent)) fail("it enters a loop from inside that loop");
  contexts_[id].parent = innermost(contexts_[id].parent, parent);
  return id;
}

// The branches of a conditional have consecutive ids. Gives the first, or -1 for a loop's Switch.
int Nesting::branches(const proto::Node& node, int parent) {
  if (node.inputs.size() != 2) fail("it must have 2 inputs, but has {}", node.inputs.size());
  const proto::Endpoint selector = source_of(node.inputs[1]);
  if (graph_.nodes[selector.node].op == "LoopCond") return -1;
  const int count = branch_count(node);
  const auto [entry, is_new] =
      conditionals_.try_emplace({parent, selector, count}, static_cast<int>(contexts_.size()));
  for (int branch = 0; is_new && branch < count; ++branch) add_context({parent, selector, branch});
  return entry->second;
}

void Nesting::place(int index) {
  const proto::Node& node = graph_.nodes[index];
  Place& place = places_[index];
  if (node.op == "Merge") return place_merge(node, place);
  place.context = context_of_inputs(node);
  if (branch_count(node) > 0) {
    place.opens = branches(node, place.context);
  } else if (node.op == "Enter" || node.op == "RefEnter") {
    place.opens = frame(node, place.context);
  } else if (node.op == "Exit") {
    const Context& inside = contexts_[place.context];
    if (node.inputs.size() != 1 || place.context == kTop || inside.branch >= 0)
      fail("it must have one input, from a loop");
    place = {.context = inside.parent, .closes = place.context, .role = Role::LoopResult};
  }
}

void Nesting::place_merge(const proto::Node& node, Place& place) const {
  std::set<int> sources;
  bool repeats = false;
  for (const proto::Endpoint input : node.inputs) {
    if (is_back_edge(input)) {
      repeats = true;
    } else {
      sources.insert(context_of(input));
    }
  }
  if (sources.size() <= 1) {
    place.context = context_of_inputs(node);
    if (!repeats) return;
    if (node.inputs.size() != 2 || place.context == kTop || contexts_[place.context].branch >= 0)
      fail("in a loop, its inputs must be one Enter and one NextIteration");
    place.role = Role::LoopVariable;
    return;
  }
  const int first = *sources.begin();
  const int last = *sources.rbegin();
  const int count = static_cast<int>(node.inputs.size());
  const bool has_all = last + 1 == std::ssize(contexts_) || contexts_[last + 1].branch <= 0;
  if (std::ssize(sources) != count || last - first != count - 1 ||
      contexts_[last].branch != count - 1 || !has_all) {
    fail("it must have one input from each branch of a conditional");
  }
  place = {.context = contexts_[first].parent, .closes = first, .role = Role::BranchResult};
}

// Keeps to the schedule, but holds each result back until the others of its conditional or loop are
// ready. Conditionals that share a predicate may feed each other, and then go in several groups.
void Nesting::order(const std::vector<int>& nodes) {
  std::map<int, std::vector<int>> turns;  // by frame: all that an Exit waits for
  std::map<int, size_t> unreleased;       // by the context that the results close
  for (int i = 0; i < std::ssize(nodes); ++i) {
    Place& place = places_[nodes[i]];
    place.position = i;
    if (place.closes >= 0) ++unreleased[place.closes];
    if (place.role == Role::LoopVariable || graph_.nodes[nodes[i]].op == "NextIteration")
      turns[place.context].push_back(nodes[i]);
  }

  std::vector<std::vector<int>> followers(nodes.size());  // these three go by position
  std::vector<int> waits(nodes.size());
  std::set<int> ready;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    const Place& place = places_[nodes[i]];
    std::vector<int> before = predecessors(nodes[i]);
    if (place.role == Role::LoopVariable)
      std::erase_if(before, [&](int other) { return is_back_edge({other, 0}); });
    if (place.role == Role::LoopResult)
      before.insert(before.end(), turns[place.closes].begin(), turns[place.closes].end());
    for (const int other : before) followers[places_[other].position].push_back(i);
    waits[i] = static_cast<int>(before.size());
    if (before.empty()) ready.insert(i);
  }

  std::map<int, std::vector<int>> held;
  const auto append = [&](int i) {
    order_.push_back(nodes[i]);
    for (const int follower : followers[i]) {
      if (--waits[follower] == 0) ready.insert(follower);
    }
  };
  const auto release = [&](int closes) {
    const int group = static_cast<int>(order_.size());
    const std::vector<int> results = std::move(held.extract(closes).mapped());
    unreleased[closes] -= results.size();
    for (const int i : results) {
      places_[nodes[i]].group = group;
      append(i);
    }
  };
  while (!ready.empty() || !held.empty()) {
    if (ready.empty()) {
      release(held.begin()->first);
      continue;
    }
    const int i = ready.extract(ready.begin()).value();
    const int closes = places_[nodes[i]].closes;
    if (closes < 0) {
      append(i);
      continue;
    }
    held[closes].push_back(i);
    if (held[closes].size() == unreleased[closes]) release(closes);
  }

  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (waits[i] > 0) fail("node \"{}\" is part of a malformed loop", graph_.nodes[nodes[i]].name);
  }
  for (int i = 0; i < std::ssize(order_); ++i) places_[order_[i]].position = i;
}

std::vector<int> Nesting::top_nodes() const {
  std::vector<int> nodes = order_;
  std::erase_if(nodes, [&](int node) { return context_of(node) != kTop; });
  return nodes;
}

std::vector<int> Nesting::needed(int context, std::vector<int> roots, bool repeats) const {
  std::unordered_set<int> seen;
  std::vector<int> nodes;
  while (!roots.empty()) {
    const int node = roots.back();
    roots.pop_back();
    if (!encloses(context, context_of(node)) || !seen.insert(node).second) continue;
    if (context_of(node) == context) {
      nodes.push_back(node);
      if (!repeats && role_of(node) == Role::LoopVariable) continue;
    }
    const std::vector<int> before = predecessors(node);
    roots.insert(roots.end(), before.begin(), before.end());
  }
  std::sort(nodes.begin(), nodes.end(),
            [&](int a, int b) { return places_[a].position < places_[b].position; });
  return nodes;
}

}  // namespace kiln::tf
