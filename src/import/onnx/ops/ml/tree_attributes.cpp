#include "import/onnx/ops/ml/tree_attributes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

namespace kiln::onnx::ml {
namespace {

using Test = Trees::Test;

// In the order of TreeEnsemble's codes.
constexpr std::array<std::pair<std::string_view, Test>, 7> kBranches{{
    {"BRANCH_LEQ", Test::AtMost},
    {"BRANCH_LT", Test::Below},
    {"BRANCH_GTE", Test::AtLeast},
    {"BRANCH_GT", Test::Above},
    {"BRANCH_EQ", Test::Equal},
    {"BRANCH_NEQ", Test::Unequal},
    {"BRANCH_MEMBER", Test::Member},
}};

Test test_named(std::string_view mode) {
  if (mode == "LEAF") return Test::Leaf;
  for (const auto& [name, test] : kBranches) {
    if (name == mode && test != Test::Member) return test;
  }
  fail("a node has the unknown mode \"{}\"", mode);
}

// Reads attributes that must have an entry for each of `count` nodes, or votes.
class Columns {
 public:
  Columns(const Node& node, size_t count) : node_(node), count_(count) {}

  Sizes integers(const std::string& name) const { return checked(name, node_.integers(name)); }
  std::vector<double> reals(const std::string& name) const {
    return checked(name, reals_or_tensor(node_, name));
  }
  std::vector<double> tensor(const std::string& name) const {
    return checked(name, node_.tensor(name).doubles());
  }
  Sizes flags(const std::string& name) const {  // which are optional
    Sizes values = node_.integers(name, Sizes{});
    return values.empty() ? Sizes(count_) : checked(name, std::move(values));
  }

 private:
  template <class List>
  List checked(std::string_view name, List values) const {
    if (values.size() != count_) {
      fail("attribute \"{}\" has {} values, but must have {}", name, values.size(), count_);
    }
    return values;
  }

  const Node& node_;
  size_t count_;
};

// Finds the position of a node from its tree's id and its own.
class NodeIndex {
 public:
  explicit NodeIndex(const Columns& columns)
      : trees_(columns.integers("nodes_treeids")),
        ids_(columns.integers("nodes_nodeids")),
        sorted_(ids_.size()) {
    std::iota(sorted_.begin(), sorted_.end(), 0);
    if (!std::ranges::is_sorted(sorted_, {}, by_key())) std::ranges::sort(sorted_, {}, by_key());
    const auto twin = std::ranges::adjacent_find(sorted_, {}, by_key());
    if (twin != sorted_.end()) fail("tree {} has node {} twice", trees_[*twin], ids_[*twin]);
  }

  int64_t tree_at(int64_t position) const { return trees_[position]; }

  // Ids mostly count up, so its distance from the node at `near` is tried first.
  int64_t find(int64_t tree, int64_t id, int64_t near) const {
    const Key wanted{tree, id};
    const uint64_t guess = static_cast<uint64_t>(id) - static_cast<uint64_t>(ids_[near]) + near;
    if (guess < ids_.size() && by_key()(guess) == wanted) return static_cast<int64_t>(guess);
    const auto found = std::ranges::lower_bound(sorted_, wanted, {}, by_key());
    if (found == sorted_.end() || by_key()(*found) != wanted) {
      fail("tree {} has no node {}", tree, id);
    }
    return *found;
  }

 private:
  using Key = std::pair<int64_t, int64_t>;
  struct KeyAt {
    const NodeIndex* index;
    Key operator()(size_t position) const {
      return {index->trees_[position], index->ids_[position]};
    }
  };
  KeyAt by_key() const { return {this}; }

  Sizes trees_;
  Sizes ids_;
  Sizes sorted_;
};

// Of each tree, the first node that is no child.
Sizes find_roots(const std::vector<Trees::Node>& nodes, const NodeIndex& index) {
  std::vector<bool> is_child(nodes.size());
  for (const Trees::Node& node : nodes) {
    if (node.test != Test::Leaf) is_child[node.if_true] = is_child[node.if_false] = true;
  }
  std::set<int64_t> seen;
  Sizes roots;
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    if (!is_child[i] && seen.insert(index.tree_at(i)).second) roots.push_back(i);
  }
  return roots;
}

std::vector<Trees::Node> nodes_by_id(const std::vector<std::string>& modes, const Columns& columns,
                                     const NodeIndex& index) {
  const Sizes accepts_nan = columns.flags("nodes_missing_value_tracks_true");
  const Sizes features = columns.integers("nodes_featureids");
  const std::vector<double> thresholds = columns.reals("nodes_values");
  const Sizes if_true = columns.integers("nodes_truenodeids");
  const Sizes if_false = columns.integers("nodes_falsenodeids");
  std::vector<Trees::Node> nodes(modes.size());
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    const Test test = test_named(modes[i]);
    if (test == Test::Leaf) continue;
    const auto child = [&](const Sizes& ids) { return index.find(index.tree_at(i), ids[i], i); };
    nodes[i] = {test,          accepts_nan[i] != 0, features[i],
                thresholds[i], child(if_true),      child(if_false)};
  }
  return nodes;
}

std::vector<Trees::Vote> votes_by_id(const Node& node, const std::string& prefix,
                                     const NodeIndex& index) {
  const Sizes targets = node.integers(prefix + "_ids");
  const Columns columns(node, targets.size());
  const Sizes trees = columns.integers(prefix + "_treeids");
  const Sizes leaves = columns.integers(prefix + "_nodeids");
  const std::vector<double> weights = columns.reals(prefix + "_weights");
  std::vector<Trees::Vote> votes(targets.size());
  int64_t leaf = 0;
  for (size_t i = 0; i < votes.size(); ++i) {
    leaf = index.find(trees[i], leaves[i], leaf);
    votes[i] = {leaf, targets[i], weights[i]};
  }
  return votes;
}

int64_t checked_position(int64_t position, size_t count, std::string_view what) {
  if (position < 0 || position >= static_cast<int64_t>(count)) {
    fail("there is no {} {}, of {} in all", what, position, count);
  }
  return position;
}

// The sets follow each other in the order of their nodes, and a NaN ends each.
void read_members(const Node& node, Trees& trees) {
  const std::vector<double> values = node.has("membership_values")
                                         ? node.tensor("membership_values").doubles()
                                         : std::vector<double>();
  auto next = values.begin();
  for (int64_t i = 0; i < std::ssize(trees.nodes); ++i) {
    if (trees.nodes[i].test != Test::Member) continue;
    if (next == values.end()) fail(R"("membership_values" has no set for node {})", i);
    const auto end = std::find_if(next, values.end(), [](double x) { return std::isnan(x); });
    trees.members[i].assign(next, end);
    next = end == values.end() ? end : end + 1;
  }
  if (next != values.end()) fail(R"("membership_values" has more sets than nodes test)");
}

}  // namespace

std::vector<double> reals_or_tensor(const Node& node, const std::string& name) {
  if (node.has(name + "_as_tensor")) return node.tensor(name + "_as_tensor").doubles();
  return node.has(name) ? node.reals(name) : std::vector<double>();
}

Trees trees_by_id(const Node& node, const std::string& prefix, int64_t targets) {
  const std::vector<std::string>& modes = node.texts("nodes_modes");
  if (modes.empty()) fail("there are no trees");
  const Columns columns(node, modes.size());
  const NodeIndex index(columns);
  Trees trees{.nodes = nodes_by_id(modes, columns, index),
              .votes = votes_by_id(node, prefix, index),
              .targets = targets};
  trees.roots = find_roots(trees.nodes, index);
  return trees;
}

Trees trees_by_position(const Node& node) {
  const Sizes modes = node.tensor("nodes_modes").integers();
  const Sizes targets = node.integers("leaf_targetids");
  const Columns columns(node, modes.size());
  const auto children = [&](const std::string& side) {
    Sizes positions = columns.integers("nodes_" + side + "nodeids");
    const Sizes is_leaf = columns.integers("nodes_" + side + "leafs");
    for (size_t i = 0; i < positions.size(); ++i) {
      positions[i] = is_leaf[i] != 0 ? std::ssize(modes) +
                                           checked_position(positions[i], targets.size(), "leaf")
                                     : checked_position(positions[i], modes.size(), "node");
    }
    return positions;
  };
  const Sizes accepts_nan = columns.flags("nodes_missing_value_tracks_true");
  const Sizes features = columns.integers("nodes_featureids");
  const std::vector<double> thresholds = columns.tensor("nodes_splits");
  const Sizes if_true = children("true");
  const Sizes if_false = children("false");
  const std::vector<double> weights = Columns(node, targets.size()).tensor("leaf_weights");

  Trees trees{.roots = node.integers("tree_roots"), .targets = node.integer("n_targets")};
  for (const int64_t root : trees.roots) checked_position(root, modes.size(), "node");
  for (size_t i = 0; i < modes.size(); ++i) {
    const Test test = kBranches[checked_position(modes[i], kBranches.size(), "mode")].second;
    trees.nodes.push_back(
        {test, accepts_nan[i] != 0, features[i], thresholds[i], if_true[i], if_false[i]});
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    trees.votes.push_back({std::ssize(trees.nodes), targets[i], weights[i]});
    trees.nodes.emplace_back();
  }
  read_members(node, trees);
  return trees;
}

}  // namespace kiln::onnx::ml
