#include "ops/guards.h"

#include <algorithm>

#include "base/error.h"

namespace kiln {
namespace {

bool in_range(int64_t value, const Symbol& symbol) {
  return value >= symbol.min && value <= symbol.max;
}

}  // namespace

Guards::Guards(const Tensors& example) : example_(example), had_example_(true) {}

void Guards::forget_example() { example_.reset(); }

Guards Guards::without_assumptions() {
  Guards guards;
  guards.may_assume_ = false;
  return guards;
}

Shape Guards::add_input(const DeclaredShape& declared) {
  const size_t index = inputs_.size();
  if (!declared && !example_) throw NeedsRun{};
  if (example_ && index >= example_->size()) fail("input {} is missing", index);
  const Tensor* seen = example_ ? &(*example_)[index] : nullptr;
  const auto sizes = declared ? *declared : std::vector<DeclaredSize>(seen->rank());
  if (seen != nullptr && seen->rank() != sizes.size()) {
    fail("input {} has rank {}, but the model needs rank {}", index, seen->rank(), sizes.size());
  }

  Input input;
  Shape shape;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    const auto seen_size = seen != nullptr ? std::optional(seen->sizes()[axis]) : std::nullopt;
    input.axes.push_back(add_axis(sizes[axis], axis, seen_size));
    shape.push_back(input.axes.back().size);
  }
  inputs_.push_back(std::move(input));
  return shape;
}

Guards::Axis Guards::add_axis(const DeclaredSize& declared, int axis, std::optional<int64_t> seen) {
  if (declared.number) return {*declared.number};
  if (seen == 0 && !declared.may_be_empty) return {0};
  const bool named = !declared.name.empty();
  if (named && may_assume_) {
    for (const Dim& symbol : declared_symbols_[declared.name]) {
      if (example_value(symbol) == seen) return {symbol};
    }
  }
  std::string name = named ? declared.name : format("in{}_{}", inputs_.size(), axis);
  const int64_t least = may_assume_ && !declared.may_be_empty ? 1 : 0;
  const Dim symbol = add_symbol({0, std::move(name), least, kMaxSize, true}, seen.value_or(0));
  if (named) declared_symbols_[declared.name].push_back(symbol);
  return {symbol, symbol.as_symbol()->id};
}

Dim Guards::input_element(int input, int64_t element, int64_t min, int64_t max) {
  std::vector<Element>& elements = inputs_.at(input).elements;
  for (const Element& earlier : elements) {
    if (earlier.index == element) return earlier.symbol;
  }
  const Symbol symbol = {0, format("in{}_at{}", input, element), min, max, true};
  const int64_t value = example_ ? (*example_)[input].integers().at(element) : min;
  if (!in_range(value, symbol)) fail("element {} of input {} is out of range", element, input);
  elements.push_back({element, add_symbol(symbol, value)});
  return elements.back().symbol;
}

Dim Guards::new_symbol(std::string name, int64_t min, int64_t max) {
  return add_symbol({0, std::move(name), min, max, false}, 0);
}

// Names are unique, because ops and conditions are compared by their spelling.
Dim Guards::add_symbol(Symbol symbol, int64_t value_in_example) {
  symbol.id = static_cast<int>(example_bindings_.size());
  while (!symbol_names_.insert(symbol.name).second) symbol.name += format("_{}", symbol.id);
  example_bindings_.push_back(value_in_example);
  return Dim(std::move(symbol));
}

bool Guards::decide(const Condition& condition, bool guess) {
  if (const std::optional<bool> truth = condition.proved()) return *truth;
  if (!condition.value.from_inputs()) fail("{} depends on data", to_string(condition));
  if (spelled_conditions_.contains(to_string(condition))) return true;
  if (spelled_conditions_.contains(to_string(!condition))) return false;
  if (!may_assume_) throw NeedsRun{};
  const bool answer = example_ ? condition.holds(example_bindings_) : guess;
  record(answer ? condition : !condition);
  return answer;
}

int64_t Guards::value_of(const Dim& dim) {
  if (dim.is_constant()) return dim.constant();
  if (!dim.from_inputs()) fail("{} depends on data", to_string(dim));
  if (!example_) throw NeedsRun{};
  const int64_t value = dim.evaluate(example_bindings_);
  record(equal(dim, value));
  return value;
}

Tensor Guards::input_value(int input) {
  std::optional<Tensor>& value = inputs_.at(input).value;
  if (value) return *value;
  if (!example_) throw NeedsRun{};
  const Tensor& seen = (*example_)[input];
  if (seen.count() > kSmallInput) {
    fail("input {} has {} elements, too many to compile for each of its values", input,
         seen.count());
  }
  return value.emplace(seen.clone());
}

void Guards::record(const Condition& condition) {
  if (spelled_conditions_.insert(to_string(condition)).second) conditions_.push_back(condition);
}

bool Guards::example_violates(const Condition& condition) const {
  const std::optional<int64_t> value = example_value(condition.value);
  return example_ && value && never({condition.kind, *value});
}

std::optional<int64_t> Guards::example_value(const Dim& dim) const {
  if (!dim.is_constant() && !(example_ && dim.from_inputs())) return std::nullopt;
  return dim.evaluate(example_bindings_);
}

bool Guards::Input::match(const Tensor& tensor, Bindings& bindings) const {
  if (tensor.rank() != axes.size()) return false;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = tensor.sizes()[i];
    if (axes[i].binds >= 0) {
      if (!in_range(size, *axes[i].size.as_symbol())) return false;
      bindings[axes[i].binds] = size;
    } else if (size != axes[i].size.evaluate(bindings)) {
      return false;
    }
  }
  if (value && !same_bits(*value, tensor)) return false;
  if (elements.empty()) return true;

  const std::vector<int64_t> numbers = tensor.integers();
  for (const Element& element : elements) {
    const Symbol& symbol = *element.symbol.as_symbol();
    if (element.index >= numbers.size() || !in_range(numbers[element.index], symbol)) return false;
    bindings[symbol.id] = numbers[element.index];
  }
  return true;
}

std::optional<Bindings> Guards::match(const Tensors& inputs) const {
  if (inputs.size() != inputs_.size()) return std::nullopt;
  Bindings bindings(example_bindings_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs_[i].match(inputs[i], bindings)) return std::nullopt;
  }
  const auto holds = [&](const Condition& condition) { return condition.holds(bindings); };
  if (!std::all_of(conditions_.begin(), conditions_.end(), holds)) return std::nullopt;
  return bindings;
}

bool Guards::always_match() const {
  const auto is_fixed = [](const Axis& axis) { return axis.size.is_constant(); };
  return !had_example_ && conditions_.empty() &&
         std::all_of(inputs_.begin(), inputs_.end(), [&](const Input& input) {
           return input.elements.empty() &&
                  std::all_of(input.axes.begin(), input.axes.end(), is_fixed);
         });
}

}  // namespace kiln
