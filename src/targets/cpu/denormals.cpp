#include "targets/cpu/denormals.h"

#include <algorithm>
#include <span>

#include "ir/deferred.h"
#include "ops/pointwise.h"

namespace kiln::cpu {
namespace {

bool is_f32_constant(const View& view) { return view.is_constant() && view.dtype() == DType::F32; }

std::span<const float> elements_of(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.count())};
}

bool has_denormals(const View& constant) {
  return !holds_throughout("has no denormals", constant.buffer->contents, [](const Tensor& piece) {
    return std::ranges::none_of(elements_of(piece),
                                [](float x) { return std::fpclassify(x) == FP_SUBNORMAL; });
  });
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
  const Node* anchor = fusion.anchor;
  if (anchor == nullptr || anchor->as<Pool>() != nullptr) return Denormals::Kept;
  const bool may_flush = std::ranges::all_of(fusion.body.nodes(), [&](const Node& node) {
    return &node == anchor || commutes_with_flushing(node, fusion);
  });
  return may_flush ? Denormals::Flushed : Denormals::Kept;
}

View flushed(const View& weights) {
  if (!is_f32_constant(weights) || !has_denormals(weights)) return weights;
  const Tensor& all = weights.buffer->contents;
  const auto write = [all](const Part& /*all*/, Tensor& out) {
    std::ranges::transform(elements_of(read_all(all)), out.mutable_data<float>(),
                           [](float x) { return flushed(x); });
  };
  Tensor copy = deferred(DType::F32, {all.count()}, {"flushed", {all}, write});
  return {constant_view(std::move(copy)).buffer, weights.shape, weights.strides, weights.offset};
}

}  // namespace kiln::cpu
