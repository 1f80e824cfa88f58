#include "compose/normalization.h"
#include "compose/reductions.h"
#include "import/tf/ops/channels.h"
#include "import/tf/ops/layout.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// The results after the third are only for gradients.
Values fused_batch_norm(const Node& node, Builder& b) {
  const Value input = node.input(0);
  const Layout layout(node, b, input.rank() == 5 ? 3 : 2);
  const Expr x = widened(layout.channels_first(input));
  const auto parameter = [&](size_t index) { return per_channel(node, index, x, 1); };
  const auto like_input = [&](const Expr& y) { return layout.declared(y.cast(input.dtype())); };
  const double epsilon = node.real("epsilon", 1e-4);
  const Expr scale = parameter(1);
  const Expr offset = parameter(2);
  if (!node.flag("is_training", true)) {
    const Expr mean = parameter(3);
    return {like_input(batch_norm(x, scale, offset, mean, parameter(4), epsilon)),
            node.input(3),
            node.input(4),
            node.input(3),
            node.input(4),
            x.like(0)};
  }
  Axes axes = all_axes(x.rank());
  axes.erase(axes.begin() + 1);
  const Dim count = element_count(permuted(x.shape(), axes));
  const Standardized batch = standardize(x, axes, epsilon);
  const double factor = node.real("exponential_avg_factor", 1);
  const auto running = [&](const Expr& now, size_t index) -> Value {
    return (factor == 1 ? now : parameter(index) * (1 - factor) + now * factor).reshape({x.dim(1)});
  };
  return {like_input(batch.value * scale + offset),
          running(batch.mean, 3),
          running(batch.variance * count / max(count - 1, 1), 4),
          batch.mean.reshape({x.dim(1)}),
          batch.variance.reshape({x.dim(1)}),
          x.like(0)};
}

Value batch_norm_with_global_normalization(const Node& node, Builder& b) {
  const Layout layout(node, b, 2);
  const Expr x = layout.channels_first(node.input(0));
  const Expr mean = per_channel(node, 1, x, 1);
  const Expr variance = per_channel(node, 2, x, 1);
  const Expr offset = per_channel(node, 3, x, 1);
  const Expr scale =
      node.flag("scale_after_normalization") ? per_channel(node, 4, x, 1) : x.like(1);
  return layout.declared(
      batch_norm(x, scale, offset, mean, variance, node.real("variance_epsilon")));
}

Value lrn(const Node& node, Builder& b) {
  const Layout layout(node, b, 2);
  const int64_t radius = node.integer("depth_radius", 5);
  if (radius < 0 || radius > INT32_MAX)
    fail("depth_radius is {}, but must be from 0 to {}", radius, INT32_MAX);
  return layout.declared(local_response_norm(layout.channels_first(node.input(0)), 2 * radius + 1,
                                             node.real("bias", 1), node.real("alpha", 1),
                                             node.real("beta", 0.5)));
}

}  // namespace

Operators nn_operators() {
  return {
      {"BatchNormWithGlobalNormalization", batch_norm_with_global_normalization},
      {"FusedBatchNorm", fused_batch_norm},
      {"FusedBatchNormV2", fused_batch_norm},
      {"FusedBatchNormV3", fused_batch_norm},
      {"LRN", lrn},
  };
}

}  // namespace kiln::tf
