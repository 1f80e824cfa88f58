#include "targets/cpu/kernels/matvec.h"

#include <algorithm>

#include "ir/condition.h"
#include "targets/common/contraction.h"
#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kMaxVectors = 4;
constexpr int kStepsAtOnce = 4;  // more streams than this compete for the sets of L1

// A region is a chunk of the long axis. It stays in cache from one of the vectors to the next.
class MatvecEmitter final : public Emitter {
 public:
  MatvecEmitter(Kernel& kernel, const MatvecConfig& config)
      : k_(kernel),
        config_(config),
        matrix_(kernel.operands().views[MatvecConfig::kMatrix]),
        vectors_(kernel.operands().views[MatvecConfig::kVectors]),
        shape_(kernel.fusion().shape),
        depth_axis_(matrix_.rank() - 1),
        short_axis_(2 * depth_axis_ - 1 - config.long_axis),
        batch_axes_(all_axes(matrix_.rank() - 2)),
        length_(shape_[config.long_axis]),
        depth_(matrix_.shape.back()),
        dtype_(matrix_.dtype()),
        bytes_(size_of(dtype_)),
        lanes_(kernel.machine().lanes()),
        start_(kernel, {config.long_axis}) {}

  Work work() const override {
    const Dim terms = element_count(shape_) * depth_;
    return {{element_count(permuted(shape_, batch_axes_)), ceil_div(length_, config_.chunk)},
            ceil_div(2 * terms, lanes_) + element_count(shape_),
            2 * terms};
  }

  void emit(const Region& region) override {
    const Val first = region[1] * config_.chunk;
    const auto start_of = [&](const View& view) {
      return k_.address(view) + k_.offset(view, shape_, batch_axes_, region[0]);
    };
    const Part part{start_of(matrix_), start_of(vectors_), start_.at(batch_axes_, region[0]), first,
                    no_more_than(first + config_.chunk, k_.size(length_))};
    config_.takes_dots ? emit_dots(part) : emit_multiples(part);
  }

 private:
  // One product of the batch, and a range of its long axis.
  struct Part {
    Val matrix;
    Val vectors;
    Expression result;
    Val from;
    Val to;
  };

  Val row_stride(const View& view) const { return k_.stride(view, depth_axis_ - 1); }

  void for_each_vector(const std::function<void(Val)>& body) {
    k_.loop(k_.size(shape_[short_axis_]), body);
  }

  void finish(const Part& part, Val vector, Val index, const Lanes& lanes, Val sums) {
    Expression here = part.result.at({short_axis_}, vector).across(index, lanes);
    here.define(k_.fusion().anchor->output(), sums);
    here.store_all();
  }

  void emit_dots(const Part& part) {
    k_.sweep(part.from, part.to, length_, [&](Val first, const Lanes& lanes) {
      std::vector<Val> rows(lanes.active.integer().value_or(lanes_));
      for (int i = 0; i < std::ssize(rows); ++i) {
        const Val row = first + no_more_than(i, lanes.active - 1);
        rows[i] = part.matrix + row * row_stride(matrix_);
      }
      for_each_vector([&](Val vector) {
        finish(part, vector, first, lanes,
               dots(rows, part.vectors + vector * row_stride(vectors_)));
      });
    });
  }

  // Lane i has the dot product of rows[i].
  Val dots(const std::vector<Val>& rows, Val vector) {
    const Val zeros = k_.typed(0, dtype_, lanes_);
    std::vector<Var> sums;
    sums.reserve(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) sums.emplace_back(zeros);
    const bool is_large = typical(element_count(matrix_.shape)) * bytes_ > k_.machine().l2_bytes;
    k_.sweep(0, k_.size(depth_), depth_, [&](Val step, const Lanes& lanes) {
      const Val x = k_.load(dtype_, vector + step * bytes_, lanes);
      for (size_t i = 0; i < rows.size(); ++i) {
        sums[i].set(
            multiply_add(k_.load(dtype_, rows[i] + step * bytes_, lanes), x, sums[i].get()));
      }
      if (is_large && matrix_.strides[depth_axis_ - 1] == depth_) prefetch_next_rows(rows[0], step);
    });
    std::vector<Val> values(lanes_, zeros);
    std::ranges::transform(sums, values.begin(), &Var::get);
    return sum_each(values);
  }

  // The processor cannot follow so many short streams, so the next rows are fetched as one.
  void prefetch_next_rows(Val first_row, Val step) {
    const Val next = first_row + (row_stride(matrix_) + step * bytes_) * lanes_;
    for (int64_t i = 0; i < bytes_ * lanes_ * lanes_; i += kCacheLineBytes) k_.prefetch(next + i);
  }

  // Adds up multiples of the matrix's contiguous lines.
  void emit_multiples(const Part& part) {
    const Val totals = k_.reserve_scratch(kMaxVectors * config_.chunk * bytes_);
    const auto totals_of = [&](Val vector) {
      return totals + (vector * config_.chunk - part.from) * bytes_;
    };
    const auto add_steps = [&](Val step, int count) {
      for_each_vector(
          [&](Val vector) { add_multiples(part, vector, step, count, totals_of(vector)); });
    };
    for_each_vector([&](Val vector) {
      k_.loop(part.from, part.to, lanes_, [&](Val i) {
        k_.store(totals_of(vector) + i * bytes_, k_.typed(0, dtype_), {lanes_});
      });
    });
    k_.in_groups(depth_, kStepsAtOnce, add_steps);
    for_each_vector([&](Val vector) {
      k_.sweep(part.from, part.to, length_, [&](Val i, const Lanes& lanes) {
        finish(part, vector, i, lanes, k_.load(dtype_, totals_of(vector) + i * bytes_, {lanes_}));
      });
    });
  }

  void add_multiples(const Part& part, Val vector, Val first_step, int count, Val totals) {
    std::vector<Val> factors(count);
    std::vector<Val> lines(count);
    for (int s = 0; s < count; ++s) {
      const Val step = first_step + s;
      factors[s] = splat(k_.load(dtype_, part.vectors + vector * row_stride(vectors_) +
                                             step * k_.stride(vectors_, depth_axis_)),
                         lanes_);
      lines[s] = part.matrix + step * k_.stride(matrix_, depth_axis_);
    }
    k_.sweep(part.from, part.to, length_, [&](Val i, const Lanes& lanes) {
      Val total = k_.load(dtype_, totals + i * bytes_, {lanes_});
      for (int s = 0; s < count; ++s)
        total = multiply_add(k_.load(dtype_, lines[s] + i * bytes_, lanes), factors[s], total);
      k_.store(totals + i * bytes_, total, {lanes_});
    });
  }

  Kernel& k_;
  const MatvecConfig& config_;
  const View& matrix_;
  const View& vectors_;
  const Shape& shape_;
  int depth_axis_;  // of the operands
  int short_axis_;  // of the result
  Axes batch_axes_;
  Dim length_;
  Dim depth_;
  DType dtype_;
  int64_t bytes_;  // of an element
  int lanes_;
  Expression start_;
};

// `uses` counts the vectors that meet one matrix, in all products of the batch.
std::optional<MatvecChoice> choose_form(const View& matrix, const View& vectors, int long_axis,
                                        const Dim& uses, int lanes) {
  constexpr int64_t kLongestChunk = 1024;
  const int depth_axis = matrix.rank() - 1;
  const int64_t most = std::min<int64_t>(kMaxVectors, lanes / 2);
  const Dim is_taken = at_most(uses, most).indicator();
  if (is_taken == 0) return std::nullopt;
  const auto fills_lanes = [&](int axis) {
    return matrix.strides[axis] == 1 && typical(matrix.shape[axis]) >= lanes;
  };
  if (fills_lanes(depth_axis)) return {{{long_axis, true, 4 * lanes}, matrix, vectors, is_taken}};
  if (!fills_lanes(depth_axis - 1)) return std::nullopt;
  // Long lines stream best, but two threads should have one each.
  const int64_t half =
      round_up(ceil_div(Dim(typical(matrix.shape[depth_axis - 1])), 2), lanes).constant();
  return {{{long_axis, false, std::clamp<int64_t>(half, kLongestChunk / 4, kLongestChunk)},
           matrix,
           vectors,
           is_taken}};
}

}  // namespace

void MatvecConfig::fields(Fields& f) const {
  [[maybe_unused]] const auto& [_1, _2, _3] = *this;  // so that a new member is not left out
  f.add("long_axis", int64_t{long_axis});
  f.add("takes_dots", int64_t{takes_dots});
  f.add("chunk", chunk);
}

AnyEmitter MatvecConfig::emitter(Kernel& k) const {
  return std::make_unique<MatvecEmitter>(k, *this);
}

std::optional<MatvecChoice> choose_matvec(const Fusion& fusion, const Machine& machine) {
  const View& left = fusion.anchor_input(0);
  const View& right = fusion.anchor_input(1);
  const auto has_memory = [](const View& x) { return x.buffer->kind != Buffer::Kind::Positions; };
  if (right.is_constant() || !has_memory(left) || !has_memory(right)) return std::nullopt;
  const int last = right.rank() - 1;
  Axes swapped = all_axes(right.rank());
  std::swap(swapped[last - 1], swapped[last]);
  const View columns = transposed(right, swapped);
  const auto few_rows = choose_form(columns, left, last,
                                    matmul_contraction(fusion.shape, right).rows, machine.lanes());
  const auto few_columns =
      choose_form(left, columns, last - 1, fusion.shape[last], machine.lanes());
  if (!few_rows || !few_columns) return few_rows ? few_rows : few_columns;
  return few_columns->is_taken == 1 ? few_columns : few_rows;
}

}  // namespace kiln::cpu
