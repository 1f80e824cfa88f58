#include "targets/cpu/kernels/loops.h"

#include <algorithm>

#include "ops/integer_ops.h"
#include "targets/cpu/code/formats.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/expression.h"

namespace kiln::cpu {
namespace {

Axes joined(Axes axes, const Axes& more) {
  axes.insert(axes.end(), more.begin(), more.end());
  return axes;
}

// One walk over the inner axes.
struct Pass {
  std::vector<const Node*> reductions;
  std::vector<size_t> outputs;
  Values roots;  // the values that those need
};

// Puts each reduction and output in the first pass at which its input can be had.
std::vector<Pass> plan_passes(const Graph& body, const std::vector<size_t>& outputs) {
  std::vector<Pass> passes;
  std::unordered_map<Value, size_t> ready;
  const auto pass_for = [&](Value value) -> Pass& {
    passes.resize(std::max(passes.size(), ready[value] + 1));
    passes[ready[value]].roots.push_back(value);
    return passes[ready[value]];
  };
  for (const Node& node : body.nodes()) {
    size_t pass = 0;
    for (const Value input : node.inputs()) pass = std::max(pass, ready[input]);
    if (node.as<Reduce>()) pass_for(node.input(0)).reductions.push_back(&node);
    ready[node.output()] = node.as<Reduce>() ? pass + 1 : pass;
  }
  for (const size_t output : outputs) pass_for(body.outputs()[output]).outputs.push_back(output);
  return passes;
}

constexpr int kByteVectors = Expression::kJoinedVectors;

bool makes_bytes(const Pass& pass) {
  return std::ranges::any_of(pass.roots, [](Value root) {
    return root.made_by<QuantizeSteps>() || root.made_by<Table>();
  });
}

class LoopEmitter final : public Emitter {
 public:
  LoopEmitter(Kernel& kernel, const LoopsConfig& config, const Fusion& fusion)
      : k_(kernel),
        fusion_(fusion),
        width_(kernel.machine().lanes()),
        config_(config),
        length_(size(config_.vector)),
        start_(kernel, config_.vector) {
    std::vector<size_t> element_outputs;
    for (size_t i = 0; i < fusion.outputs.size(); ++i) {
      (is_per_row(fusion.outputs[i].shape) ? row_outputs_ : element_outputs).push_back(i);
    }
    passes_ = plan_passes(fusion.body, element_outputs);
    reserve_row_caches();
  }

  Work work() const override {
    const Dim elements = element_count(fusion_.shape);
    // With nothing to write, even the hoisted loads have nothing to read.
    const Dim rows = size(config_.outer) * (row_outputs_.empty() ? min(elements, 1) : 1);
    return {{rows, config_.chunk ? ceil_div(length_, *config_.chunk) : Dim(1)},
            floor_div(elements, width_) * (start_.instruction_count() + 4),
            elements * static_cast<int64_t>(fusion_.body.nodes().size())};
  }

  void emit(const Region& region) override {
    const Val from = region[1] * config_.chunk.value_or(0);
    const Val all = k_.size(length_);
    emit_item(start_.at(config_.outer, region[0]), from,
              config_.chunk ? no_more_than(from + *config_.chunk, all) : all);
  }

 private:
  // The part of the vector axes that a pass walks. With none, its rows are vectors already.
  using Range = std::optional<std::pair<Val, Val>>;

  Dim size(const Axes& axes) const { return element_count(permuted(fusion_.shape, axes)); }

  bool is_per_row(const Shape& shape) const {
    return !config_.reduced.empty() &&
           std::ranges::all_of(config_.reduced, [&](int axis) { return shape[axis] == 1; });
  }

  // Costly values, such as a softmax's exponentials, are kept from one pass to the next.
  void reserve_row_caches() {
    if (passes_.size() < 2 || !config_.reduces_lanes || !config_.inner.empty()) return;
    for (const Node& node : fusion_.body.nodes()) {
      const auto* op = node.as<Pointwise>();
      const bool is_worth_keeping =
          op != nullptr ? is_costly(op->fn) : node.as<QuantizeSteps>() != nullptr;
      if (!is_worth_keeping || node.output().use_count() < 2 ||
          !start_.varies(node.output(), config_.vector)) {
        continue;
      }
      const DType dtype = widened(node.output().dtype());
      caches_.push_back(
          {node.output(), dtype, k_.reserve_scratch(round_up(length_, width_) * size_of(dtype))});
    }
  }

  void emit_item(const Expression& row, Val from, Val to) {
    if (config_.reduced.empty() || config_.reduces_lanes) {
      return emit_rows({row}, std::pair(from, to));
    }
    // Each lane is a row of its own.
    if (config_.streams) return emit_streamed(row, from, to);
    const int64_t chunk = *config_.chunk;
    const auto whole_chunk = [&] {
      std::vector<Expression> rows;
      for (int64_t i = 0; i < chunk; i += width_) rows.push_back(row.across(from + i, {width_}));
      emit_rows(std::move(rows), std::nullopt);
    };
    const auto last_chunk = [&] {
      k_.sweep(from, to, length_,
               [&](Val i, Lanes lanes) { emit_rows({row.across(i, lanes)}, std::nullopt); });
    };
    if (length_.upper() < chunk) return last_chunk();
    if (floor_mod(length_, chunk) == 0) return whole_chunk();
    k_.when(from + chunk <= to, whole_chunk, last_chunk);
  }

  void emit_streamed(const Expression& row, Val from, Val to) {
    constexpr int kStepsAtOnce = 4;
    const Node& reduce = *passes_[0].reductions[0];
    const DType dtype = total_type(reduce);
    const Val totals = k_.filled_scratch(convert(identity(reduce), dtype), *config_.chunk);
    const auto slot = [&](Val i) { return totals + (i - from) * size_of(dtype); };
    const auto take_steps = [&](Val first, int count) {
      std::vector<Expression> lines;
      for (int step = 0; step < count; ++step) {
        lines.push_back(row.at(config_.inner, first + step));
        lines.back().hoist(passes_[0].roots, config_.vector);
      }
      k_.sweep(from, to, length_, [&](Val i, Lanes lanes) {
        const std::vector<Var> total{Var(k_.load(dtype, slot(i), {width_}))};
        for (const Expression& line : lines) {
          Expression here = line.across(i, lanes);
          emit_vector(passes_[0], here, total);
        }
        k_.store(slot(i), total[0].get(), {width_});
      });
    };
    k_.in_groups(size(config_.inner), kStepsAtOnce, take_steps);
    k_.sweep(from, to, length_, [&](Val i, Lanes lanes) {
      Expression here = row.across(i, lanes);
      const Val total = k_.load(dtype, slot(i), {width_});
      here.define(reduce.output(), convert(total, widened(reduce.output().dtype())));
      for (const size_t output : row_outputs_) here.store(output);
    });
  }

  void emit_rows(std::vector<Expression> rows, const Range& range) {
    for (const Pass& pass : passes_) emit_pass(pass, rows, range);
    for (Expression& row : rows) {
      for (const size_t output : row_outputs_) row.store(output);
    }
  }

  Val identity(const Node& reduce) const {
    return constant_element(k_,
                            identity_of(reduce.as<Reduce>()->reduction, reduce.output().dtype()));
  }

  // In f32, the errors of a long sum need not cancel: a million tenths come out 1% too high.
  DType total_type(const Node& reduce) const {
    const DType dtype = widened(reduce.output().dtype());
    const int64_t max_terms = int64_t{1024} * (config_.reduces_lanes ? width_ : 1);
    const bool is_long_sum = reduce.as<Reduce>()->reduction == Reduction::Sum &&
                             size(config_.reduced).upper() > max_terms;
    return dtype == DType::F32 && is_long_sum ? DType::F64 : dtype;
  }

  void emit_pass(const Pass& pass, std::vector<Expression>& rows, const Range& range) {
    std::vector<std::vector<Var>> totals(rows.size());
    for (size_t r = 0; r < rows.size(); ++r) {
      rows[r].hoist(pass.roots, range ? joined(config_.inner, config_.vector) : config_.inner);
      for (const Node* reduce : pass.reductions) {
        totals[r].emplace_back(splat(convert(identity(*reduce), total_type(*reduce)), width_));
      }
    }
    k_.loop(k_.size(size(config_.inner)), [&](Val i) {
      for (size_t r = 0; r < rows.size(); ++r) {
        Expression line = rows[r].at(config_.inner, i);
        if (range) {
          emit_line(pass, line, *range, totals[r]);
        } else {
          emit_vector(pass, line, totals[r]);
        }
      }
    });
    for (size_t r = 0; r < rows.size(); ++r) {
      for (size_t i = 0; i < pass.reductions.size(); ++i) {
        const Node& reduce = *pass.reductions[i];
        Val total = totals[r][i].get();
        if (range) total = combine_lanes(reduce.as<Reduce>()->reduction, total);
        rows[r].define(reduce.output(), convert(total, widened(reduce.output().dtype())));
      }
    }
  }

  void emit_line(const Pass& pass, Expression& line, std::pair<Val, Val> range,
                 const std::vector<Var>& totals) {
    line.hoist(pass.roots, config_.vector);
    Val from = range.first;
    if (makes_bytes(pass) && length_.upper() >= kByteVectors * width_) {
      const int64_t step = int64_t{kByteVectors} * width_;
      from = from + quotient(range.second - from, step) * step;
      k_.loop(range.first, from, step,
              [&](Val i) { emit_vectors(pass, line, i, kByteVectors, {width_}, totals); });
      if (floor_mod(length_, step) == 0 && config_.chunk.value_or(0) % step == 0) return;
    }
    k_.sweep(from, range.second, length_,
             [&](Val i, Lanes lanes) { emit_vectors(pass, line, i, 1, lanes, totals); });
  }

  // So many neighbouring vectors of a line.
  void emit_vectors(const Pass& pass, const Expression& line, Val first, int count,
                    const Lanes& lanes, const std::vector<Var>& totals) {
    const auto slot = [&](const Cache& cache, int i) {
      return cache.start + (first + i * width_) * size_of(cache.dtype);
    };
    std::vector<Expression> positions;
    for (int i = 0; i < count; ++i) {
      Expression& here = positions.emplace_back(line.across(first + i * width_, lanes));
      for (const Cache& cache : caches_) {
        if (cache.writer != nullptr && cache.writer != &pass) {
          here.define(cache.value, k_.load(cache.dtype, slot(cache, i), {width_}));
        }
      }
    }
    if (count > 1) Expression::compute_together(positions, pass.roots);
    for (int i = 0; i < count; ++i) {
      Expression& here = positions[i];
      emit_vector(pass, here, totals);
      for (Cache& cache : caches_) {
        if (cache.writer == nullptr && here.knows(cache.value)) cache.writer = &pass;
        if (cache.writer == &pass) k_.store(slot(cache, i), here[cache.value], {width_});
      }
    }
  }

  void emit_vector(const Pass& pass, Expression& here, const std::vector<Var>& totals) {
    for (size_t i = 0; i < pass.reductions.size(); ++i) {
      const Node& reduce = *pass.reductions[i];
      Val x = here[reduce.input(0)];
      if (config_.reduces_lanes && !here.lanes().is_full()) {
        x = select(k_.mask(here.lanes()), x, identity(reduce));
      }
      totals[i].set(
          combine(reduce.as<Reduce>()->reduction, totals[i].get(), convert(x, total_type(reduce))));
    }
    for (const size_t output : pass.outputs) here.store(output);
  }

  struct Cache {
    Value value;
    DType dtype;
    Val start;
    const Pass* writer = nullptr;
  };

  Kernel& k_;
  const Fusion& fusion_;
  int width_;
  const LoopsConfig& config_;
  Dim length_;  // of the vector axes
  Expression start_;
  std::vector<Pass> passes_;
  std::vector<size_t> row_outputs_;
  std::vector<Cache> caches_;
};

}  // namespace

AnyEmitter LoopsConfig::emitter(Kernel& k) const {
  return std::make_unique<LoopEmitter>(k, *this, k.fusion());
}

}  // namespace kiln::cpu
