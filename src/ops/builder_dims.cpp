// Reading the elements of a tensor as sizes.
#include <algorithm>

#include "base/error.h"
#include "ops/builder.h"
#include "ops/fold_dims.h"
#include "ops/unknowable.h"

namespace kiln {
namespace {

// How many producers in a row dims() looks through.
constexpr int kMaxDepth = 16;

}  // namespace

Shape Builder::dims(Value x) {
  if (!is_static(x.shape()) || element_count(x.shape()).constant() > Guards::kSmallInput) {
    fail("{} cannot serve as a list of sizes, which {}", to_string(x.type()), kMustHaveFixedLength);
  }
  return dims(x, kMaxDepth);
}

Shape Builder::dims(Value x, int depth) {
  if (const Tensor* tensor = constant_of(x)) return to_shape(tensor->integers());
  if (const auto* tensor = x.made_by<DimTensor>()) return tensor->elements;
  x = uncaptured(x);
  if (outer_ != nullptr && &x.graph() != &graph_) return outer_->dims(x, depth);
  if (const auto it = dims_.find(x); it != dims_.end()) return it->second;
  const std::optional<Shape> folded =
      x.node() != nullptr && depth > 0 ? dims_through(*x.node(), depth - 1) : std::nullopt;
  return dims_[x] = folded ? *folded : symbols_for(x);
}

std::optional<Shape> Builder::dims_through(const Node& node, int depth) {
  if (!is_shape_arithmetic(node.op(), types_of(node.inputs()), types_of(node.outputs())))
    return std::nullopt;
  const auto may_be_fractional = [](Value input) {
    return is_float(input.dtype()) && !as_dims(input);
  };
  if (std::any_of(node.inputs().begin(), node.inputs().end(), may_be_fractional))
    return std::nullopt;

  std::vector<DimTensor> operands;
  for (const Value input : node.inputs())
    operands.push_back({input.dtype(), to_sizes(input.shape()), dims(input, depth)});
  const std::optional<DimTensor> result = fold_dims(node.op(), operands, node.output().type());
  return result ? std::optional(result->elements) : std::nullopt;
}

Shape Builder::symbols_for(Value x) {
  const DType dtype = is_float(x.dtype()) ? DType::I64 : x.dtype();
  const int64_t lowest = lowest_integer(dtype);
  const auto highest = static_cast<int64_t>(std::min<uint64_t>(highest_integer(dtype), INT64_MAX));
  const bool is_input =
      guards_ != nullptr && outer_ == nullptr && x.node() == nullptr && !is_float(x.dtype());

  Shape symbols(element_count(to_sizes(x.shape())));
  for (int64_t i = 0; i < symbols.size(); ++i) {
    symbols[i] = is_input ? guards_->input_element(x.index(), i, lowest, highest)
                          : new_symbol("value", lowest, highest);
  }
  if (!is_input && !symbols.empty()) add_multi(Bind{symbols}, {cast(x, dtype)});
  return symbols;
}

}  // namespace kiln
