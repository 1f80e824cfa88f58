#include "ir/op.h"

#include "base/error.h"

namespace kiln {

void Fields::add(std::string_view name, std::string_view text) {
  if (!text_.empty()) text_ += ", ";
  text_.append(name).append("=").append(text);
}

void Fields::add(std::string_view name, int64_t value) { add(name, std::to_string(value)); }
void Fields::add(std::string_view name, const Sizes& sizes) { add(name, to_string(sizes)); }
void Fields::add(std::string_view name, const Axes& axes) { add(name, to_string(axes)); }

void Fields::add(std::string_view name, const Dim& dim) {
  add(name, to_string(dim));
  if (!dim.is_constant()) symbolic_dims_.push_back(dim);
}

void Fields::add(std::string_view name, const Shape& shape) {
  add(name, to_string(shape));
  for (const Dim& dim : shape) {
    if (!dim.is_constant()) symbolic_dims_.push_back(dim);
  }
}

Evaluation::Evaluation(const Tensors& inputs, const Types& result_types, Bindings& bindings,
                       const RegionRunner& run_region)
    : inputs_(inputs),
      result_types_(result_types),
      bindings_(bindings),
      run_region_(run_region),
      outputs_(result_types.size()) {}

Tensor& Evaluation::output(size_t index) {
  std::optional<Tensor>& slot = outputs_[index];
  if (!slot) slot.emplace(result_types_[index].dtype, sizes(result_types_[index].shape));
  return *slot;
}

void Evaluation::set_output(size_t index, Tensor tensor) { outputs_[index] = std::move(tensor); }

Tensors Evaluation::take_outputs() {
  Tensors tensors;
  tensors.reserve(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) tensors.push_back(std::move(output(i)));
  return tensors;
}

void Evaluation::bind(const Dim& symbol, int64_t value) {
  const Symbol* bound = symbol.as_symbol();
  if (bound == nullptr) fail("cannot bind {}, which is not a symbol", to_string(symbol));
  if (value < bound->min || value > bound->max) {
    fail("{} is {}, but must be from {} to {}", bound->name, value, bound->min, bound->max);
  }
  if (bound->id >= bindings_.size()) bindings_.resize(bound->id + 1);
  bindings_[bound->id] = value;
}

Tensors Evaluation::run_region(int region, const Tensors& arguments) const {
  if (!run_region_) fail("region {} cannot run here", region);
  return run_region_(region, arguments);
}

Tensors evaluate(const Op& op, const Tensors& inputs, const Types& result_types, Bindings& bindings,
                 const RegionRunner& run_region) {
  Evaluation evaluation(inputs, result_types, bindings, run_region);
  op.evaluate(evaluation);
  return evaluation.take_outputs();
}

}  // namespace kiln
