#include "targets/cpu/denormals.h"

#include <algorithm>
#include <span>

#include "ops/pointwise.h"

namespace kiln::cpu {
namespace {

bool is_f32_constant(const View& view) { return view.is_constant() && view.dtype() == DType::F32; }

std::span<const float> elements_of(const View& constant) {
  const Tensor& all = constant.buffer->contents;
  return {all.data<float>(), static_cast<size_t>(all.count())};
}

bool has_denormals(const View& constant) {
  return std::ranges::any_of(elements_of(constant),
                             [](float x) { return std::fpclassify(x) == FP_SUBNORMAL; });
}

// Whether flushing in `node` does no more than flushing its operand would.
bool commutes_with_flushing(const Node& node, const Fusion& fusion) {
  const auto* op = node.as<Pointwise>();
  if (op == nullptr || (op->fn != Fn::Add && op->fn != Fn::Min && op->fn != Fn::Max)) return false;
  if (node.input(0).node() == nullptr || node.input(1).node() != nullptr) return false;
  const View& other = fusion.input(node.input(1));
  return is_f32_constant(other) && !has_denormals(other);
}

}  // namespace

Denormals denormals_of(const Fusion& fusion) {
  const Node* anchor = find_anchor(fusion.body);
  if (anchor == nullptr || anchor->as<Pool>() != nullptr) return Denormals::Kept;
  const bool may_flush = std::ranges::all_of(fusion.body.nodes(), [&](const Node& node) {
    return &node == anchor || commutes_with_flushing(node, fusion);
  });
  return may_flush ? Denormals::Flushed : Denormals::Kept;
}

View flushed(const View& weights) {
  if (!is_f32_constant(weights) || !has_denormals(weights)) return weights;
  Tensor copy(DType::F32, weights.buffer->contents.sizes());
  std::ranges::transform(elements_of(weights), copy.mutable_data<float>(),
                         [](float x) { return flushed(x); });
  return {constant_view(std::move(copy)).buffer, weights.shape, weights.strides, weights.offset};
}

}  // namespace kiln::cpu
