#include "compose/trees.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/math.h"
#include "ops/forest.h"

// A float becomes an integer key of the same order, and NaN the least integer. On the circle of
// integers that wrap, NaN then lies next to both infinities, so any comparison, with NaN on either
// side of it, asks whether a key is in one interval. A set becomes a binary search of such tests.
namespace kiln {
namespace {

using Test = Trees::Test;

// Of nodes, members, votes and targets, each. The tables' indices then fit in i32.
constexpr int64_t kMaxCount = int64_t{1} << 27;

// Removes nodes that have no parent left until none remain, which a cycle prevents.
void refuse_cycles(const std::vector<Trees::Node>& nodes) {
  std::vector<int> parents(nodes.size());
  for (const Trees::Node& node : nodes) {
    if (node.test == Test::Leaf) continue;
    ++parents[node.if_true];
    ++parents[node.if_false];
  }
  Sizes orphans;
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    if (parents[i] == 0) orphans.push_back(i);
  }
  while (!orphans.empty()) {
    const Trees::Node& node = nodes[orphans.back()];
    orphans.pop_back();
    if (node.test == Test::Leaf) continue;
    for (const int64_t child : {node.if_true, node.if_false}) {
      if (--parents[child] == 0) orphans.push_back(child);
    }
  }
  if (std::ranges::any_of(parents, [](int count) { return count > 0; })) {
    fail("a tree has a cycle: one of its nodes leads back to itself");
  }
}

void validate(const Trees& trees) {
  int64_t members = 0;
  for (const auto& [node, set] : trees.members) members += std::ssize(set);
  const int64_t nodes = std::max(std::ssize(trees.nodes), std::ssize(trees.roots));
  if (std::max({nodes, members, std::ssize(trees.votes), trees.targets}) > kMaxCount) {
    fail("trees may have at most {} each of nodes, members, weights and targets", kMaxCount);
  }
  if (trees.targets < 1) fail("there are {} targets, but there must be one or more", trees.targets);
  for (const Trees::Vote& vote : trees.votes) {
    if (vote.target < 0 || vote.target >= trees.targets) {
      fail("a leaf has a weight for target {}, but there are {}", vote.target, trees.targets);
    }
  }
  refuse_cycles(trees.nodes);
  if (trees.roots.empty()) fail("there are no trees");
}

// Makes the tables of a Forest.
template <class Real, class Key>
class Packer {
 public:
  Packer(const Trees& trees, Reduction reduction) : splits_(trees.nodes.size()) {
    for (size_t i = 0; i < trees.nodes.size(); ++i) {
      const Trees::Node& node = trees.nodes[i];
      if (node.test == Test::Leaf) continue;
      splits_[i] = node.test == Test::Member ? membership(node, trees.members.at(i)) : split(node);
    }
    pack_votes(trees, reduction);
    pack_nodes(trees.roots);
  }

  Expr apply(const Expr& x, Forest op) const {
    Builder& b = x.builder();
    op.has_one_vote_a_leaf = has_one_vote_a_leaf_;
    return {b, b.add(op, {keys_of(used_columns(x)), table(b, nodes_), table(b, votes_)})};
  }

 private:
  using Word = std::make_unsigned_t<Key>;
  using PackedNode = std::array<Key, Forest::kNodeFields>;
  using PackedVote = std::array<Key, Forest::kVoteFields>;

  static constexpr DType kKeyType = sizeof(Key) == 4 ? DType::I32 : DType::I64;
  static constexpr Key kNan = std::numeric_limits<Key>::min();
  static constexpr Key kUnderAll = kNan + 1;  // no float has these two
  static constexpr Key kOverAll = std::numeric_limits<Key>::max();
  static constexpr int kNone = -1;

  // A leaf has no column, and its `low` is its first vote.
  struct Split {
    Key low = 0;
    Key high = 0;
    int column = kNone;
    int inside = 0;
    int outside = 0;
  };

  static Key key_of(double number) {
    const auto magnitude = std::bit_cast<Key>(std::abs(static_cast<Real>(number)));
    return number < 0 ? -magnitude : magnitude;
  }

  static Value keys_of(const Expr& x) {
    const Expr magnitude(x.builder(), x.builder().add(Bitcast{kKeyType}, {abs(x)}));
    return select(is_nan(x), static_cast<double>(kNan), select(x < 0, -magnitude, magnitude));
  }

  int column_of(int64_t feature) {
    if (feature < 0 || feature >= kMaxSize) fail("a node tests feature {}", feature);
    const auto [entry, is_new] = columns_.try_emplace(feature, features_.size());
    if (is_new) features_.push_back(feature);
    return entry->second;
  }

  Expr used_columns(const Expr& x) const {
    Builder& b = x.builder();
    const Sizes features = features_.empty() ? Sizes{0} : features_;  // a leaf reads the first
    const int64_t last = std::ranges::max(features);
    b.require(at_least(x.dim(1), last + 1), "a node tests feature {}, but the input has only {}",
              {last, x.dim(1)});
    const Tensor indices = Tensor::from_integers(DType::I64, {std::ssize(features)}, features);
    return {b, take(b, x, b.constant(indices), 1)};
  }

  Split interval(const Trees::Node& node, Key low, Key high) {
    return {low, high, column_of(node.feature), static_cast<int>(node.if_true),
            static_cast<int>(node.if_false)};
  }

  Split split(const Trees::Node& node) {
    if (node.test == Test::Unequal) {
      return membership(
          {.feature = node.feature, .if_true = node.if_false, .if_false = node.if_true},
          {node.threshold});
    }
    if (node.test == Test::Equal || std::isnan(node.threshold)) {
      return membership(node, {node.threshold});
    }
    const Key key = key_of(node.threshold);
    const Key bottom = node.accepts_nan ? kNan : kUnderAll;
    const Key top = node.accepts_nan ? kNan : kOverAll;
    switch (node.test) {
      case Test::AtMost: return interval(node, bottom, key);
      case Test::Below: return interval(node, bottom, key - 1);
      case Test::AtLeast: return interval(node, key, top);
      default: return interval(node, key + 1, top);
    }
  }

  Split membership(const Trees::Node& node, const std::vector<double>& members) {
    std::vector<Key> keys;
    for (const double member : members) {
      if (!std::isnan(member)) keys.push_back(key_of(member));
    }
    if (node.accepts_nan) keys.push_back(kNan);
    if (keys.empty()) keys.push_back(kUnderAll);
    std::ranges::sort(keys);
    return search(node, keys);
  }

  Split search(const Trees::Node& node, std::span<const Key> keys) {
    if (keys.size() == 1) return interval(node, keys[0], keys[0]);
    const auto added = [&](std::span<const Key> part) {
      splits_.push_back(search(node, part));
      return static_cast<int>(splits_.size()) - 1;
    };
    const size_t half = keys.size() / 2;
    return {keys[0], keys[half - 1], column_of(node.feature), added(keys.first(half)),
            added(keys.subspan(half))};
  }

  // Vote 0 changes nothing, and serves the leaves that have no other. Most of a random forest's
  // weights are zeros, without which a leaf has one.
  void pack_votes(const Trees& trees, Reduction reduction) {
    const DType real = sizeof(Real) == 4 ? DType::F32 : DType::F64;
    const Real identity = *identity_of(reduction, real).template data<Real>();
    std::vector<Trees::Vote> votes;
    std::ranges::copy_if(trees.votes, std::back_inserter(votes), [&](const Trees::Vote& vote) {
      return vote.weight != identity && trees.nodes[vote.leaf].test == Test::Leaf;
    });
    constexpr auto kLeaf = &Trees::Vote::leaf;
    if (!std::ranges::is_sorted(votes, {}, kLeaf)) std::ranges::sort(votes, {}, kLeaf);
    votes_.push_back({0, std::bit_cast<Key>(identity)});
    for (const Trees::Vote& vote : votes) {
      if (Key& first = splits_[vote.leaf].low; first == 0) {
        first = static_cast<Key>(votes_.size());
      } else {
        votes_.back()[Forest::kTarget] += 1;
        has_one_vote_a_leaf_ = false;
      }
      votes_.push_back(
          {static_cast<Key>(2 * vote.target), std::bit_cast<Key>(static_cast<Real>(vote.weight))});
    }
  }

  // Depth first, so that the last steps of a walk share cache lines. A branch with several parents
  // has a copy under each, and the copies have the same children.
  void pack_nodes(const Sizes& roots) {
    std::vector<int> children(splits_.size(), kNone);
    std::vector<std::pair<int, int>> pending;        // a place, and the split that goes there
    nodes_.resize(roots.size() + roots.size() % 2);  // siblings then share a cache line
    for (size_t i = roots.size(); i-- > 0;) pending.emplace_back(i, roots[i]);
    while (!pending.empty()) {
      const auto [place, index] = pending.back();
      pending.pop_back();
      const Split& split = splits_[index];
      if (split.column == kNone) {
        nodes_[place] = {split.low, -1, 0, place};
        continue;
      }
      int& child = children[index];
      if (child == kNone) {
        child = static_cast<int>(nodes_.size());
        nodes_.resize(child + 2);
        pending.insert(pending.end(), {{child + 1, split.outside}, {child, split.inside}});
      }
      const Word span = static_cast<Word>(split.high) - static_cast<Word>(split.low);
      nodes_[place] = {split.low, static_cast<Key>(span), split.column, child};
    }
  }

  template <size_t Width>
  static Value table(Builder& b, const std::vector<std::array<Key, Width>>& rows) {
    return b.constant(Tensor(kKeyType, {std::ssize(rows), Width}, rows.data(), nullptr).clone());
  }

  std::vector<Split> splits_;  // one for each of the trees' nodes, and then those of searches
  std::unordered_map<int64_t, int> columns_;  // by feature
  Sizes features_;                            // by column
  std::vector<PackedNode> nodes_;
  std::vector<PackedVote> votes_;
  bool has_one_vote_a_leaf_ = true;
};

}  // namespace

Expr count_votes(const Expr& x, const Trees& trees, Reduction reduction) {
  validate(trees);
  const Forest op{reduction, std::ssize(trees.roots), trees.targets};
  const Expr totals = x.dtype() == DType::F32
                          ? Packer<float, int32_t>(trees, reduction).apply(x, op)
                          : Packer<double, int64_t>(trees, reduction).apply(x, op);
  if (reduction == Reduction::Sum) return totals;
  return select(equal(totals, x.builder().constant(identity_of(reduction, x.dtype()))), 0, totals);
}

}  // namespace kiln
