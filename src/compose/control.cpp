#include "compose/control.h"

#include <algorithm>

#include "compose/region.h"
#include "ops/constant.h"
#include "ops/control.h"
#include "ops/movement.h"

namespace kiln {
namespace {

constexpr int64_t kMaxUnrolled = 1024;

// Two sizes of the inputs that take each other's place are assumed equal, as in a broadcast.
bool stays(Builder& b, const Dim& before, const Dim& after) {
  const auto is_input_size = [](const Dim& dim) { return dim.as_symbol() && dim.from_inputs(); };
  return before == after ||
         (is_input_size(before) && is_input_size(after) && b.decide(equal(before, after), true));
}

// Gives a symbol to each carried size that an iteration changes, and tells whether there was one.
bool widen_carried(Builder& b, Loop& op, const Values& next) {
  if (next.size() != op.carried.size())
    fail("the loop carries {} values, but its body gives {}", op.carried.size(), next.size());
  const size_t known_symbols = op.symbols.size();
  for (size_t i = 0; i < next.size(); ++i) {
    Type& type = op.carried[i];
    if (type.dtype != next[i].dtype() || type.rank() != next[i].rank()) {
      fail("carried value {} changes from {} to {}, but must keep its element type and rank", i,
           to_string(type), to_string(next[i].type()));
    }
    for (int axis = 0; axis < type.rank(); ++axis) {
      Dim& size = type.shape[axis];
      const bool varies = std::count(op.symbols.begin(), op.symbols.end(), size) > 0;
      if (!varies && !stays(b, size, next[i].dim(axis)))
        size = add_symbol(b, op.symbols, "carried_size");
    }
  }
  return op.symbols.size() > known_symbols;
}

bool mentions_any(const Dim& dim, const Shape& symbols) {
  const std::vector<const Symbol*> used = dim.symbols();
  return std::any_of(used.begin(), used.end(), [&](const Symbol* symbol) {
    return std::count(symbols.begin(), symbols.end(), Dim(*symbol)) > 0;
  });
}

bool varies_in(const Builder& body, const Shape& carried_symbols, const Dim& size) {
  return body.binds_part_of(size) || mentions_any(size, carried_symbols);
}

void add_stacks(Builder& b, Loop& op, const Region& body, const Values& slices) {
  if (slices.empty()) return;
  const bool is_counted = op.count && !op.has_condition;
  const Dim length = is_counted ? *op.count : add_symbol(b, op.symbols, "iterations");
  for (const Value slice : slices) {
    Shape shape = {length};
    for (const Dim& size : slice.shape()) {
      const bool is_inner = varies_in(body.b, op.symbols, size);
      shape.push_back(is_inner ? add_symbol(b, op.symbols, "stacked_size") : size);
    }
    op.stacked.push_back({slice.dtype(), std::move(shape)});
  }
}

// Gives the iteration number and the carried values.
std::pair<Value, Values> add_parameters(Region& body, const Loop& op) {
  const Value iteration = body.graph->add_parameter({DType::I64, {}});
  Values carried;
  for (const Type& type : op.carried) carried.push_back(body.graph->add_parameter(type));
  return {iteration, carried};
}

Values add_loop(Builder& b, Loop op, const LoopState& start, Region& body, const LoopState& next) {
  const auto list = [&](Builder& where, const LoopState& state) {
    Values values = state.carried;
    values.insert(values.end(), state.slices.begin(), state.slices.end());
    if (!op.has_condition) return values;
    values.insert(values.begin(), state.condition ? as_condition(where, state.condition)
                                                  : where.scalar(DType::Bool, 1));
    return values;
  };
  op.has_condition = may_be_false(start.condition) || may_be_false(next.condition);
  body.set_outputs(list(body.b, next));
  add_stacks(b, op, body, next.slices);
  Values inputs = list(b, start);
  Regions regions;
  body.finish(regions, inputs);
  Values results = b.add_multi(op, inputs, std::move(regions));
  for (size_t i = op.first_growing(); i < op.carried.size() && !op.has_condition; ++i) {
    const Dim& rows = next.carried[i].dim(0);
    if (varies_in(body.b, op.symbols, rows)) continue;
    Shape shape = results[i].shape();
    shape[0] = start.carried[i].dim(0) + op.count.value() * rows;
    results[i] = b.add(Reshape{std::move(shape)}, {results[i]});
  }
  return results;
}

Values only_iteration(Builder& b, const LoopState& start, const LoopBody& body) {
  LoopState last = body(b, b.scalar(DType::I64, 0), start.carried);
  for (const Value slice : last.slices) last.carried.push_back(unsqueeze(b, slice, {0}));
  return last.carried;
}

}  // namespace

bool may_be_false(Value condition) {
  return condition && (constant_of(condition) == nullptr || scalar_of(condition) != 1);
}

Values loop(Builder& b, const std::optional<Dim>& count, const LoopState& start,
            const LoopBody& body) {
  if (count && *count == 1 && start.growing == 0 && !may_be_false(start.condition))
    return only_iteration(b, start, body);
  Loop op{count ? std::optional(max(*count, 0)) : std::nullopt, false, types_of(start.carried)};
  op.growing = static_cast<int64_t>(start.growing);
  for (size_t i = op.first_growing(); i < op.carried.size(); ++i)
    op.carried[i].shape[0] = add_symbol(b, op.symbols, "rows");
  // Each round turns at least one more carried size into a symbol.
  while (true) {
    Region region(b);
    const auto [iteration, carried] = add_parameters(region, op);
    const LoopState next = body(region.b, iteration, carried);
    if (!widen_carried(b, op, next.carried)) return add_loop(b, std::move(op), start, region, next);
  }
}

SizeFilter varying_sizes(const Builder& body, const Values& start, const Values& carried) {
  Shape symbols;
  for (size_t i = 0; i < carried.size(); ++i) {
    for (int axis = 0; axis < carried[i].rank(); ++axis) {
      if (carried[i].dim(axis) != start[i].dim(axis)) symbols.push_back(carried[i].dim(axis));
    }
  }
  return [&body, symbols](const Dim& size) { return varies_in(body, symbols, size); };
}

void rehearse_loop(Builder& b, const Values& start, const TrialBody& body) {
  Loop op{std::nullopt, false, types_of(start)};
  while (true) {
    Region region(b);
    const Values next = body(region.b, add_parameters(region, op).second, [&](const Dim& size) {
      return varies_in(region.b, op.symbols, size);
    });
    if (!widen_carried(b, op, next)) return;
  }
}

void unroll(Builder& b, Value count, Value condition,
            const std::function<Value(Value iteration)>& body) {
  const auto known = [&](Value x) {
    return with_context([] { return "the loop must be unrolled"; },
                        [&] { return b.known(as_scalar(b, x)).integers().front(); });
  };
  const int64_t limit = count ? known(count) : INT64_MAX;
  for (int64_t i = 0; i < limit && (!condition || known(as_condition(b, condition)) != 0); ++i) {
    if (i == kMaxUnrolled)
      fail("the loop must be unrolled, but has more than {} iterations", kMaxUnrolled);
    condition = body(b.from_dim(i));
  }
}

Value slice_at(Builder& b, Value x, Value iteration) {
  if (const Tensor* index = constant_of(iteration)) return b.slice(x, 0, index->integers()[0], 1);
  return b.gather(x, {0}, {place_at(b, iteration, 0, x.rank())});
}

}  // namespace kiln
