#include "targets/cpu/kernels/forest.h"

#include "targets/cpu/kernels/elementwise.h"

// A step down a tree is a chain of loads, and which way it goes cannot be predicted. So a row walks
// several trees abreast, without branches, and their chains overlap. A block of rows takes those
// trees in turn while they are in cache.
namespace kiln::cpu {
namespace {

constexpr int kAbreast = 8;  // as many as have a general register each
constexpr int kStepsBetweenChecks = 2;
constexpr int64_t kMaxBlockRows = 512;
constexpr int64_t kMinBlocks = 8;  // where there are as many rows, for threads to share
constexpr int64_t kInstructionsPerWalk = 80;

class ForestEmitter final : public Emitter {
 public:
  ForestEmitter(Kernel& kernel, const Forest& op, const std::vector<View>& views)
      : k_(kernel),
        op_(op),
        keys_(views[0]),
        nodes_(views[1]),
        votes_(views[2]),
        result_(views[3]),
        word_(keys_.dtype() == DType::I32 ? DType::U32 : DType::U64),
        word_bytes_(size_of(word_)),
        rows_(keys_.shape[0]),
        blocks_(max(ceil_div(rows_, kMaxBlockRows), min(rows_, kMinBlocks))) {}

  Work work() const override {
    return {{blocks_}, rows_ * op_.trees * kInstructionsPerWalk, rows_ * op_.trees};
  }

  void emit(const Region& region) override {
    const Val rows = k_.size(rows_);
    const Val share = k_.size(ceil_div(rows_, max(blocks_, 1)));
    const Val from = region[0] * share;
    const Val to = no_more_than(from + share, rows);
    const auto walk_block = [&](Val first_tree, int trees) {
      k_.loop(from, to, 1, [&](Val row) { walk(row, first_tree, trees); });
    };
    k_.loop(from, to, 1, [&](Val row) { clear(row); });
    const int rest = static_cast<int>(op_.trees % kAbreast);
    k_.loop(0, op_.trees - rest, kAbreast, [&](Val first) { walk_block(first, kAbreast); });
    if (rest > 0) walk_block(op_.trees - rest, rest);
  }

 private:
  Val row_of(const View& view, Val row) const {
    return k_.address(view) + row * k_.stride(view, 0);
  }
  Val field(Val record, int index) const { return k_.load(word_, record + index * word_bytes_); }
  Val index_in(Val record, int index) const { return convert(field(record, index), DType::I64); }

  void clear(Val row) {
    const Val identity = constant_element(k_, identity_of(op_.reduction, result_.dtype()));
    k_.loop(op_.targets,
            [&](Val target) { k_.store(row_of(result_, row) + target * word_bytes_, identity); });
  }

  void walk(Val row, Val first_tree, int trees) {
    const Val keys = row_of(keys_, row);
    std::vector<Var> nodes;
    nodes.reserve(trees);
    for (int i = 0; i < trees; ++i) nodes.emplace_back(row_of(nodes_, first_tree + i));
    k_.do_while([&] {
      for (int step = 0; step < kStepsBetweenChecks; ++step) {
        for (const Var& node : nodes) {
          node.set(next(node.get(), keys));
          k_.keep_order();
        }
      }
      return ~are_leaves(nodes);
    });
    for (const Var& leaf : nodes) add_votes(leaf.get(), row_of(result_, row));
  }

  Val next(Val node, Val keys) const {
    const Val key = k_.load(word_, keys + index_in(node, Forest::kFeature) * word_bytes_);
    const Val is_outside = key - field(node, Forest::kLow) > field(node, Forest::kSpan);
    const Val child = field(node, Forest::kChild) + convert(is_outside, word_);
    return row_of(nodes_, convert(child, DType::I64));
  }

  Val are_leaves(const std::vector<Var>& nodes) const {
    Val spans = k_.typed(-1, word_);
    for (const Var& node : nodes) spans = spans & field(node.get(), Forest::kSpan);
    return ~spans == 0;
  }

  void add_votes(Val leaf, Val totals) {
    const Val first = row_of(votes_, index_in(leaf, Forest::kLow));
    if (op_.has_one_vote_a_leaf) return add_vote(first, totals);
    const Var cursor(first);
    k_.do_while([&] {
      const Val vote = cursor.get();
      add_vote(vote, totals);
      cursor.set(vote + k_.stride(votes_, 0));
      return (field(vote, Forest::kTarget) & 1) == 1;
    });
  }

  void add_vote(Val vote, Val totals) {
    const DType real = result_.dtype();
    const Val target = op_.targets == 1 ? Val(0) : index_in(vote, Forest::kTarget) >> 1;
    const Val total = totals + target * word_bytes_;
    const Val weight = k_.load(real, vote + Forest::kWeight * word_bytes_);
    k_.store(total, combine(op_.reduction, k_.load(real, total), weight));
  }

  Kernel& k_;
  const Forest& op_;
  const View& keys_;
  const View& nodes_;
  const View& votes_;
  const View& result_;
  DType word_;  // as wide as a key, and as a total
  int64_t word_bytes_;
  Dim rows_;
  Dim blocks_;
};

}  // namespace

AnyEmitter ForestConfig::emitter(Kernel& k) const {
  return std::make_unique<ForestEmitter>(k, op, k.operands().views);
}

}  // namespace kiln::cpu
