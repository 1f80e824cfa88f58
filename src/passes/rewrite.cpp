#include "passes/rewrite.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "ir/deferred.h"
#include "ops/assert.h"
#include "ops/constant.h"
#include "ops/fold.h"
#include "ops/movement.h"
#include "passes/rewrite_log.h"

namespace kiln {
namespace {

// Far more than rules that make progress need.
constexpr int64_t kMaxRewritesPerNode = 64;
// Larger constants are merged only if they share their elements, which saves reading weights.
constexpr int64_t kMaxComparedBytes = 1024;
// Without a bound, a chain that collapses node by node would take quadratic time.
constexpr size_t kMaxOrigins = 32;

bool has_effect(const Node& node) {
  if (node.op().has_effect()) return true;
  return std::any_of(node.regions().begin(), node.regions().end(), [](const auto& region) {
    return std::any_of(region->nodes().begin(), region->nodes().end(), has_effect);
  });
}

bool is_dead(const Node& node) {
  const auto is_used = [](Value value) { return value.use_count() > 0; };
  return std::none_of(node.outputs().begin(), node.outputs().end(), is_used) && !has_effect(node);
}

// Whether the node's op and inputs alone tell its results.
bool is_plain(const Node& node) { return node.regions().empty() && !node.op().has_effect(); }

template <class T>
void append_bytes(std::string& key, const T& item) {
  key.append(reinterpret_cast<const char*>(&item), sizeof item);
}

// Plain nodes with one key have the same results.
std::string key_of(const Node& node) {
  std::string key(node.op().name());
  append_bytes(key, node.inputs().size());
  for (const Value input : node.inputs()) append_bytes(key, input);
  const auto* constant = node.as<Constant>();
  if (constant == nullptr) return key + node.op().attributes();

  const Tensor& tensor = constant->value;
  key += to_string(tensor.type());
  if (tensor.is_deferred()) {
    key += identity(tensor);
  } else if (tensor.byte_count() > kMaxComparedBytes) {
    append_bytes(key, reinterpret_cast<uintptr_t>(tensor.data()));
  } else if (tensor.byte_count() > 0) {
    key.append(tensor.data<char>(), tensor.byte_count());
  }
  return key;
}

void inherit(Origin& origin, const Origin& more) {
  if (origin.size() >= kMaxOrigins) return;
  merge_into(origin, more);
  if (origin.size() > kMaxOrigins) origin.resize(kMaxOrigins);
}

// An output must keep its name; elsewhere a value that has a name of its own keeps that.
void inherit_name(Value heir, Value old) {
  if (heir.node() == nullptr || old.name().empty()) return;
  if (heir.name().empty() || (old.is_output() && !heir.is_output())) heir.set_name(old.name());
}

// Sweeps a graph from front to back. After a rewrite it steps back to the new nodes, so that a
// change travels down a whole chain within one sweep.
class Rewriter {
 public:
  Rewriter(Graph& graph, int64_t limit) : graph_(graph), limit_(limit) {}

  int64_t run(const Rules& rules) {
    sweep({});  // merging first makes use counts exact
    while (count_ < limit_) {
      const int64_t before = count_;
      sweep(rules);
      if (count_ == before) break;
    }
    return count_;
  }

 private:
  using Place = std::list<Node>::iterator;

  // What is left of an erased node.
  struct Remains {
    std::string_view op;
    Origin origin;
  };

  void sweep(const Rules& rules) {
    seen_.clear();
    for (auto place = graph_.nodes().begin(); place != graph_.nodes().end();) {
      place = visit(place, rules);
    }
  }

  // Returns the node to visit next.
  Place visit(Place place, const Rules& rules) {
    Node& node = *place;
    const auto next = std::next(place);
    if (node.as<Assert>() != nullptr && !seen_.emplace(key_of(node), &node).second) {
      graph_.erase(node);
      return next;
    }
    const size_t size = graph_.nodes().size();
    const Values results = with_context([&] { return to_string(node.origin()); },
                                        [&] { return replacements(node, rules); });
    added_.assign(graph_.nodes().size() - size, nullptr);
    for (auto slot = added_.rbegin(); slot != added_.rend(); ++slot) *slot = &*--place;

    for (size_t i = 0; i < results.size(); ++i) {
      inherit_name(results[i], node.output(i));
      graph_.replace_uses(node.output(i), results[i]);
    }
    erase_unused_additions();
    if (results.empty()) {
      if (is_plain(node)) seen_.emplace(key_of(node), &node);
      return next;
    }
    retire(node, results.size() == 1 ? results.front().node() : nullptr);
    return std::prev(next, std::ssize(added_));
  }

  // Empty if the node is to stay.
  Values replacements(Node& node, const Rules& rules) {
    if (is_plain(node)) {
      if (const auto twin = seen_.find(key_of(node)); twin != seen_.end()) {
        return twin->second->outputs();
      }
      if (Values constants = constants_for(node); !constants.empty()) return constants;
    }
    if (count_ >= limit_ || !RewriteLog::permits_more()) return {};
    if (node.outputs().size() != 1 || has_effect(node)) return {};
    Builder b(graph_, node);
    for (const Rule& rule : rules) {
      const Value result = rule(node, b);
      if (!result || result == node.output()) continue;
      ++count_;
      RewriteLog::add(node, result);
      const Shape& shape = node.output().shape();
      if (result.shape() == shape) return {result};
      return {graph_.insert(&node, Reshape{shape}, {result}, node.origin()).output()};
    }
    return {};
  }

  Values constants_for(Node& node) {
    if (node.inputs().empty()) return {};
    const auto ops = fold(node.op(), node.inputs());
    if (!ops) return {};
    Values results;
    for (const Op& op : *ops) {
      results.push_back(graph_.insert(&node, op, {}, node.origin()).output());
    }
    return types_of(results) == types_of(node.outputs()) ? results : Values{};
  }

  // Such as the operands of what the builder folded.
  void erase_unused_additions() {
    for (auto node = added_.rbegin(); node != added_.rend(); ++node) {
      if (!is_dead(**node)) continue;
      graph_.erase(**node);
      *node = nullptr;
    }
    std::erase(added_, nullptr);
  }

  // Erases a replaced node. Each origin goes to the last new node of the same op, so that a
  // convolution that is made again is still that convolution, or else to `replacement`.
  void retire(Node& node, Node* replacement) {
    const Origin origin = node.origin();
    const std::vector<Remains> erased = erase_with_ancestors(node);
    for (Node* added : added_) added->origin().clear();
    for (const Remains& remains : erased) {
      const auto same = std::find_if(added_.rbegin(), added_.rend(), [&](const Node* added) {
        return added->op().name() == remains.op;
      });
      Node* heir = same != added_.rend() ? *same : replacement;
      if (heir != nullptr) inherit(heir->origin(), remains.origin);
    }
    for (Node* added : added_) {
      if (added->origin().empty()) added->origin() = origin;
    }
  }

  // Erases `root` and all that only it used. Constants leave no remains.
  std::vector<Remains> erase_with_ancestors(Node& root) {
    std::vector<Remains> erased;
    std::vector<Node*> dead = {&root};
    std::unordered_set<Node*> listed;
    while (!dead.empty()) {
      Node& node = *dead.back();
      dead.pop_back();
      if (node.as<Constant>() == nullptr) erased.push_back({node.op().name(), node.origin()});
      if (const auto entry = seen_.find(key_of(node));
          entry != seen_.end() && entry->second == &node) {
        seen_.erase(entry);
      }
      const Values inputs = node.inputs();
      graph_.erase(node);
      for (const Value input : inputs) {
        Node* maker = input.node();
        if (maker != nullptr && is_dead(*maker) && listed.insert(maker).second) {
          dead.push_back(maker);
        }
      }
    }
    return erased;
  }

  Graph& graph_;
  int64_t limit_;
  int64_t count_ = 0;
  std::unordered_map<std::string, Node*> seen_;  // the plain nodes in front of the visited one
  std::vector<Node*> added_;                     // by this visit, in order
};

}  // namespace

int64_t apply_rules(Graph& graph, const Rules& rules) {
  remove_dead_nodes(graph);
  int64_t count = 0;
  for (const Node& node : graph.nodes()) {
    for (const auto& region : node.regions()) count += apply_rules(*region, rules);
  }
  const int64_t bound = kMaxRewritesPerNode * std::ssize(graph.nodes());
  return count + Rewriter(graph, bound).run(rules);
}

bool contains(const Graph& graph, const std::function<bool(const Node&)>& test) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return test(node) || std::ranges::any_of(node.regions(), [&](const auto& region) {
             return contains(*region, test);
           });
  });
}

void remove_dead_nodes(Graph& graph) {
  for (auto after = graph.nodes().end(); after != graph.nodes().begin();) {
    Node& node = *std::prev(after);
    for (const auto& region : node.regions()) remove_dead_nodes(*region);
    if (is_dead(node)) {
      graph.erase(node);
    } else {
      --after;
    }
  }
}

}  // namespace kiln
