#include "compose/control.h"

#include <algorithm>

#include "base/error.h"
#include "compose/shapes.h"
#include "ops/check.h"
#include "ops/constant.h"
#include "ops/control.h"

namespace kiln {
namespace {

constexpr int64_t kMaxUnrolled = 1024;

// A region while it is being built.
struct Region {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Builder b;

  explicit Region(Builder& outer) : b(*graph, outer) {}

  void set_outputs(Values values) {
    for (Value& value : values) value = b.capture(value);
    graph->set_outputs(std::move(values));
  }
  const Values& outputs() const { return graph->outputs(); }

  // Hands the graph over, and appends what it captured to the inputs of its node.
  void finish(Regions& regions, Values& inputs) {
    inputs.insert(inputs.end(), b.captures().begin(), b.captures().end());
    regions.push_back(std::move(graph));
  }
};

Value as_condition(Builder& b, Value x) {
  if (x.dtype() != DType::Bool) fail("a condition must be bool, not {}", name(x.dtype()));
  return as_scalar(b, x);
}

bool is_true(const Tensor& condition) { return condition.integers().front() != 0; }

bool may_be_false(Value condition) {
  return condition && (constant_of(condition) == nullptr || scalar_of(condition) != 1);
}

bool depends_on_input_sizes_alone(Value condition) {
  const auto* dims = condition.made_by<DimTensor>();
  return dims != nullptr ? dims->elements[0].from_inputs() : constant_of(condition) != nullptr;
}

bool same_form(Value a, Value b) { return a.dtype() == b.dtype() && a.rank() == b.rank(); }

Dim add_symbol(Builder& b, Shape& symbols, std::string name) {
  return symbols.emplace_back(b.new_symbol(std::move(name)));
}

// A branch, or a region that fails with the error that building it gave.
struct BuiltBranch {
  std::unique_ptr<Region> region;
  std::optional<std::string> error;
};

BuiltBranch build_branch(Builder& b, const Branch& branch) {
  auto region = std::make_unique<Region>(b);
  try {
    region->set_outputs(branch(region->b));
    return {std::move(region)};
  } catch (const Error& error) {
    region = std::make_unique<Region>(b);
    region->b.add(Check{equal(0, 1), error.what()}, {});
    return {std::move(region), error.what()};
  }
}

// A size stays if both branches give it, and it has a meaning outside them.
If merge_results(Builder& b, const Region& first, const Region& second) {
  If op{0, types_of(first.outputs())};
  for (size_t i = 0; i < op.results.size(); ++i) {
    for (int axis = 0; axis < op.results[i].rank(); ++axis) {
      Dim& size = op.results[i].shape[axis];
      if (size != second.outputs()[i].dim(axis) || first.b.binds_part_of(size))
        size = add_symbol(b, op.symbols, "branch_size");
    }
  }
  return op;
}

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

bool varies_in(const Region& body, const Loop& op, const Dim& size) {
  return body.b.binds_part_of(size) || mentions_any(size, op.symbols);
}

void add_stacks(Builder& b, Loop& op, const Region& body, const Values& slices) {
  if (slices.empty()) return;
  const bool is_counted = op.count && !op.has_condition;
  const Dim length = is_counted ? *op.count : add_symbol(b, op.symbols, "iterations");
  for (const Value slice : slices) {
    Shape shape = {length};
    for (const Dim& size : slice.shape()) {
      const bool is_inner = varies_in(body, op, size);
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
  return b.add_multi(std::move(op), inputs, std::move(regions));
}

Values only_iteration(Builder& b, const LoopState& start, const LoopBody& body) {
  LoopState last = body(b, b.scalar(DType::I64, 0), start.carried);
  for (const Value slice : last.slices) last.carried.push_back(unsqueeze(b, slice, {0}));
  return last.carried;
}

}  // namespace

Values conditional(Builder& b, Value condition, const Branch& yes, const Branch& no,
                   const std::function<bool()>& alike) {
  condition = as_condition(b, condition);
  if (depends_on_input_sizes_alone(condition)) return (is_true(b.known(condition)) ? yes : no)(b);

  const BuiltBranch first = build_branch(b, yes);
  const BuiltBranch second = build_branch(b, no);
  if (first.error && second.error) throw Error(*first.error);
  const Region& left = first.error ? *second.region : *first.region;
  const Region& right = second.error ? *first.region : *second.region;
  const bool agree = std::equal(left.outputs().begin(), left.outputs().end(),
                                right.outputs().begin(), right.outputs().end(), same_form);
  if (!agree || (&left != &right && alike && !alike())) {
    const Tensor taken = with_context([] { return "the branches differ in rank or type"; },
                                      [&] { return b.known(condition); });
    return (is_true(taken) ? yes : no)(b);
  }

  If op = merge_results(b, left, right);
  op.first_captures = std::ssize(first.region->b.captures());
  Values inputs = {condition};
  Regions regions;
  first.region->finish(regions, inputs);
  second.region->finish(regions, inputs);
  return b.add_multi(std::move(op), inputs, std::move(regions));
}

Values loop(Builder& b, const std::optional<Dim>& count, const LoopState& start,
            const LoopBody& body) {
  if (count && *count == 1 && !may_be_false(start.condition)) return only_iteration(b, start, body);
  Loop op{count ? std::optional(max(*count, 0)) : std::nullopt, false, types_of(start.carried)};
  // Each round turns at least one more carried size into a symbol.
  while (true) {
    Region region(b);
    const auto [iteration, carried] = add_parameters(region, op);
    const LoopState next = body(region.b, iteration, carried);
    if (!widen_carried(b, op, next.carried)) return add_loop(b, std::move(op), start, region, next);
  }
}

void rehearse_loop(Builder& b, const Values& start, const TrialBody& body) {
  Loop op{std::nullopt, false, types_of(start)};
  while (true) {
    Region region(b);
    const Values next = body(region.b, add_parameters(region, op).second,
                             [&](const Dim& size) { return varies_in(region, op, size); });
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
