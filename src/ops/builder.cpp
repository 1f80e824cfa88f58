// Adding nodes, checks and decisions.
#include "ops/builder.h"

#include "base/error.h"
#include "ops/check.h"
#include "ops/constant.h"
#include "ops/fold.h"

namespace kiln {
namespace {

// A check's message, with each detail as a number where the example tells it.
std::string explain(const Check& check, const Guards* guards) {
  Shape values = check.details;
  for (Dim& value : values) {
    if (const auto seen = guards != nullptr ? guards->example_value(value) : std::nullopt)
      value = *seen;
  }
  return check.explain(values);
}

}  // namespace

std::string placeholders(const Shape& shape) {
  return "[" + join(shape, [](const Dim&) { return "{}"; }) + "]";
}

Builder::Builder(Graph& graph, Guards& guards) : graph_(graph), guards_(&guards) {}

Builder::Builder(Graph& graph, Node& before)
    : graph_(graph), before_(&before), origin_(before.origin()) {}

Value Builder::add(const Op& op, const Values& inputs) {
  const Values results = add_multi(op, inputs);
  return results.empty() ? Value() : results[0];
}

Values Builder::add_multi(const Op& op, const Values& inputs, Regions regions) try {
  Values operands = inputs;
  for (Value& operand : operands) operand = capture(operand);
  if (const auto folded = regions.empty() ? fold(op, operands) : std::nullopt) {
    Values results;
    for (const Op& result : *folded)
      results.push_back(graph_.insert(before_, result, {}, origin_).output());
    return results;
  }
  const Node& node = graph_.insert(before_, op, std::move(operands), origin_, std::move(regions));
  for (const Dim& symbol : op.binds()) binders_[symbol.as_symbol()->id] = &node;
  return node.outputs();
} catch (const Error&) {
  if (guards_ != nullptr) guards_->note_misfit();
  throw;
}

Value Builder::constant(Tensor tensor) { return add(Constant{std::move(tensor)}, {}); }

Value Builder::scalar(DType dtype, double value) {
  return constant(Tensor::from_doubles(dtype, {}, {value}));
}

Value Builder::from_dims(const Shape& elements, DType dtype) {
  return add(DimTensor{dtype, {std::ssize(elements)}, elements}, {});
}

Value Builder::from_dim(const Dim& element, DType dtype) {
  return add(DimTensor{dtype, {}, {element}}, {});
}

Value Builder::iota(const Dim& count) {
  require(at_least(count, 0), "a range cannot have {} elements", {count});
  return add(Iota{count}, {});
}

void Builder::require(const Condition& condition, std::string message, Shape details) {
  const std::optional<bool> truth = condition.proved();
  if (truth == true) return;
  const Check check{condition, std::move(message), std::move(details)};
  const bool always_runs = guards_ != nullptr && outer_ == nullptr;
  if (truth == false || (always_runs && guards_->example_violates(condition))) {
    if (guards_ != nullptr) guards_->note_misfit();
    throw Error(explain(check, guards_));
  }
  if (is_required(condition)) return;
  required_.insert(to_string(condition));
  const Node& node = graph_.insert(before_, check, {}, origin_);
  if (!condition.value.from_inputs()) checks_on_data_.push_back(&node);
}

bool Builder::is_required(const Condition& condition) const {
  return required_.contains(to_string(condition)) ||
         (outer_ != nullptr && outer_->is_required(condition));
}

bool Builder::decide(const Condition& condition, bool guess) {
  if (const std::optional<bool> truth = condition.proved()) return *truth;
  if (can_decide(condition.value)) return guards_->decide(condition, guess);
  // What is already required needs no guess.
  if (is_required(guess ? !condition : condition)) return !guess;
  const Condition assumed = guess ? condition : !condition;
  require(assumed,
          format("sizes that depend on data are supported here only if {}", to_string(assumed)));
  return guess;
}

Dim Builder::new_symbol(std::string name, int64_t min, int64_t max) {
  if (guards_ == nullptr) fail("a rewrite cannot make the new size \"{}\"", name);
  return guards_->new_symbol(std::move(name), min, max);
}

}  // namespace kiln
