#include "targets/gpu/kernels/reduction.h"

#include <algorithm>
#include <bit>

#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMaxHeld = 8;  // vectors of a row that one thread keeps in registers
constexpr int kRadix = 16;       // how many threads' results one round in local memory combines
constexpr int64_t kLongestPlainSum = 64;  // vectors that one thread adds before it would drift

constexpr int kRegistersPerThread = 64;  // that it must have, for a group to be as large as it is

// The first that reaches `wanted`, or else the last within `most`.
int power_of_two(int64_t wanted, int64_t most) {
  return static_cast<int>(std::min(std::bit_ceil<uint64_t>(std::max<int64_t>(wanted, 1)),
                                   std::bit_floor<uint64_t>(std::max<int64_t>(most, 1))));
}

class ReductionWriter {
 public:
  ReductionWriter(Kernel& k, const Fusion& fusion, const Axes& order) : k_(k), fusion_(fusion) {
    const Axes& axes = find_reduction(fusion.body)->as<Reduce>()->axes;
    for (const int axis : order)
      (std::ranges::count(axes, axis) > 0 ? reduced_ : kept_).push_back(axis);
    lane_axis_ = innermost(fusion.shape, order);
    lanes_share_row_ = std::ranges::count(axes, lane_axis_) > 0;
    width_ = lane_axis_ < 0 ? 1 : largest_divisor(fusion.shape[lane_axis_], 4);
    rows_ = floor_div(element_count(permuted(fusion.shape, kept_)), row_width());
    length_ = floor_div(element_count(permuted(fusion.shape, reduced_)), width_ / row_width());
    choose_teams();
  }

  void write() {
    k_.set_grid(ceil_div(rows_, teams_), team_ * teams_);
    // A row that broadcasts may be longer than any buffer. As an argument, its length is checked.
    k_.size(element_count(permuted(fusion_.shape, reduced_)));
    const Term thread = "THREAD";
    member_ = k_.let(thread / spacing() % team_);
    const Term number =
        k_.let(Term("GROUP") * teams_ + (lanes_share_row_ ? thread / team_ : thread % teams_));
    // A team beyond the last row repeats that row's work, so that all reach each barrier.
    const Term exists = floor_mod(rows_, teams_) == 0 ? 1 : number < k_.size(rows_);
    const Term clamped = exists.is(1) ? number : lesser(number, k_.size(rows_) - 1);
    Expression row = Expression(k_, fusion_, lane_axis_, width_).at(kept_, clamped * row_width());

    hold_parts(row);
    k_.await_inputs();
    for (Part& part : held_) part.here.load_inputs();
    for (const Node& node : fusion_.body.nodes()) {
      if (node.as<Reduce>()) reduce(row, node);
    }
    store(row, exists);
  }

 private:
  // A thread's vector of its row.
  struct Part {
    Expression here;
    Term exists;
  };

  int row_width() const { return lanes_share_row_ ? 1 : width_; }
  // Between the numbers of neighbours in a team. Whichever way memory runs, threads run too.
  int spacing() const { return lanes_share_row_ ? 1 : teams_; }

  // The largest group that leaves room for others on its core.
  int max_threads() const {
    const Machine& machine = k_.machine();
    int64_t widest = 1;
    for (const Node& node : fusion_.body.nodes()) {
      if (node.as<Reduce>()) widest = std::max<int64_t>(widest, size_of(node.output().dtype()));
    }
    // Local memory is given out in whole vectors.
    const int64_t board =
        machine.local_bytes_for(kUsualGroupsPerCore) / kVectorBytes * kVectorBytes;
    return power_of_two(
        machine.max_threads,
        std::min({int64_t{machine.max_threads}, board / (widest * row_width()),
                  machine.core_registers / kFewestGroupsPerCore / kRegistersPerThread}));
  }

  void choose_teams() {
    const int most = max_threads();
    const int64_t length = typical(length_);
    const int64_t rows = std::max<int64_t>(typical(rows_), 1);
    // The rows of a group cover a sector.
    const int fewest_teams = lanes_share_row_ ? 1 : std::min(8 / width_, most);
    if (lanes_share_row_) {
      // A short row still takes as many threads as can share their totals cheaply.
      const int subgroup = k_.machine().subgroup_width;
      team_ = power_of_two(
          std::max(length / 4, std::min<int64_t>(length, subgroup > 1 ? subgroup : kRadix)), most);
    } else {
      const int64_t to_fill_device = 1024 * int64_t{k_.machine().multiprocessors} / rows;
      team_ = power_of_two(std::min(to_fill_device, length / 4), most / fewest_teams);
    }
    teams_ = std::max(std::min(most, 128) / team_, fewest_teams);
  }

  // Whether a thread's share of each operand can stay in half of its registers.
  bool can_hold_row() const {
    if (!length_.is_constant()) return false;
    const int64_t parts = ceil_div(length_, team_).constant();
    int64_t words = 0;
    for (const auto& [value, view] : fusion_.loads()) {
      words += width_ * std::max<int64_t>(size_of(view.dtype()) / 4, 1);
    }
    const int64_t registers = k_.machine().registers_for(kFewestGroupsPerCore, k_.threads());
    return parts <= 1 || (parts <= kMaxHeld && parts * words <= registers / 2);
  }

  void hold_parts(const Expression& row) {
    is_held_ = can_hold_row();
    for (int64_t first = 0; is_held_ && first < length_.constant(); first += team_) {
      const bool is_whole = first + team_ <= length_.constant();
      const Term index = member_ + first;
      const Term length = length_.constant();
      held_.push_back({part_of(row, is_whole ? index : lesser(index, length - 1)),
                       is_whole ? 1 : index < length});
      held_.back().here.load_constants();
    }
  }

  Expression part_of(const Expression& row, const Term& index) const {
    return row.at(reduced_, index * (width_ / row_width()));
  }

  void for_each_part(const Expression& row, const std::function<void(Part&)>& body) {
    for (Part& part : held_) body(part);
    if (is_held_) return;
    // Where LLVM knows the count, and cannot unroll as asked, it may write out the whole loop.
    const int unrolled = team_ == 1 && length_.is_constant() ? largest_divisor(length_, 4) : 4;
    k_.loop(member_, k_.size(length_), team_, unrolled, [&](const Term& index) {
      Part part{part_of(row, index), 1};
      body(part);
    });
  }

  void reduce(Expression& row, const Node& node) {
    const Reduction reduction = node.as<Reduce>()->reduction;
    const DType dtype = node.output().dtype();
    Lanes totals;
    for (int i = 0; i < row_width(); ++i) {
      totals.push_back(k_.variable(dtype, literal(identity_of(reduction, dtype))));
    }
    if (reduction == Reduction::Sum && is_float(dtype) && may_be_long()) {
      add_without_drift(row, node.input(0), totals);
    } else {
      for_each_part(row, [&](Part& part) {
        const Lanes x = part.here[node.input(0)];
        k_.when(part.exists, [&] {
          for (int i = 0; i < width_; ++i) accumulate(node, lane(totals, i), lane(x, i));
        });
      });
    }
    share(node, totals);
    row.define(node.output(), totals);
    for (Part& part : held_) part.here.define(node.output(), totals);
  }

  bool may_be_long() const {
    return !length_.is_constant() || length_.constant() > kLongestPlainSum * team_;
  }

  // Kahan's summation. Once a total is infinite, what it has lost is NaN, and is dropped.
  void add_without_drift(const Expression& row, Value terms, const Lanes& totals) {
    const DType dtype = terms.dtype();
    Lanes lost;
    for (size_t i = 0; i < totals.size(); ++i) lost.push_back(k_.variable(dtype, 0));
    for_each_part(row, [&](Part& part) {
      const Lanes x = part.here[terms];
      Lanes sums(totals.size(), 0);
      for (int i = 0; i < width_; ++i) sums[i % sums.size()] = sums[i % sums.size()] + lane(x, i);
      for (size_t i = 0; i < totals.size(); ++i) {
        const Term step = k_.let(dtype, sums[i] + lost[i]);
        const Term next = k_.let(dtype, totals[i] + step);
        k_.line("$ = isfinite($) ? $ : 0;", lost[i], next, step - (next - totals[i]));
        k_.line("$ = $;", totals[i], next);
      }
    });
  }

  void accumulate(const Node& node, const Term& total, const Term& x) {
    k_.line("$ = $;", total,
            combine(node.as<Reduce>()->reduction, node.output().dtype(), total, x));
  }

  // Leaves each member of a team with the totals of all.
  void share(const Node& node, const Lanes& totals) {
    const DType dtype = node.output().dtype();
    const int end = team_ * spacing();
    int distance = spacing();
    for (; distance < std::min(end, k_.shuffle_width()); distance *= 2) {
      for (const Term& total : totals) {
        accumulate(node, total, k_.shuffle_xor(dtype, total, distance));
      }
    }
    for (; distance < end; distance *= kRadix) {
      share_locally(node, totals, distance, std::min(kRadix, end / distance));
    }
  }

  void share_locally(const Node& node, const Lanes& totals, int distance, int partners) {
    const int count = row_width();
    const Pointer board = k_.local(node.output().dtype(), int64_t{k_.threads()} * count);
    k_.store(board + Term("THREAD") * count, totals);
    k_.barrier();
    const Term first = k_.let(spell("(THREAD & ~$)", (partners - 1) * distance));
    for (int partner = 0; partner < partners; ++partner) {
      const Lanes x = k_.load(board + (first + partner * distance) * count, count);
      for (int i = 0; i < count; ++i) {
        partner == 0 ? k_.line("$ = $;", totals[i], x[i]) : accumulate(node, totals[i], x[i]);
      }
    }
    k_.barrier();
    k_.release_local();
  }

  void store(Expression& row, const Term& exists) {
    std::vector<size_t> along_row;
    for (size_t i = 0; i < fusion_.outputs.size(); ++i) {
      if (element_count(permuted(fusion_.outputs[i].shape, reduced_)) == 1) {
        row.store(i, exists & (member_ < 1));
      } else {
        along_row.push_back(i);
      }
    }
    if (along_row.empty()) return;
    for_each_part(row, [&](Part& part) {
      for (const size_t i : along_row) part.here.store(i, exists & part.exists);
    });
  }

  Kernel& k_;
  const Fusion& fusion_;
  Axes kept_;
  Axes reduced_;
  int lane_axis_;
  bool lanes_share_row_;  // or else each lane has a row of its own
  int width_;
  Dim rows_;  // these two count vectors
  Dim length_;
  int team_ = 1;
  int teams_ = 1;  // in a group
  Term member_ = 0;
  bool is_held_ = false;
  std::vector<Part> held_;
};

}  // namespace

void emit_reduction(Kernel& k, const Fusion& fusion, const Axes& order) {
  ReductionWriter(k, fusion, order).write();
}

}  // namespace kiln::gpu
