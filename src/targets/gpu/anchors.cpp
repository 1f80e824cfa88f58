#include "targets/gpu/anchors.h"

#include <algorithm>

#include "base/format.h"
#include "ops/matmul.h"
#include "ops/pointwise.h"
#include "ops/walk.h"
#include "targets/common/integer_ops.h"
#include "targets/gpu/kernels/attention.h"
#include "targets/gpu/kernels/product.h"
#include "targets/gpu/kernels/window.h"

namespace kiln::gpu {
namespace {

// A constant's elements with its axes in `order`, as `dtype`.
View packed(const View& view, const Axes& order, DType dtype) {
  Tensor tensor(view.dtype(), to_sizes(permuted(view.shape, order)));
  copy_box(tensor.sizes(), view.buffer->contents,
           {to_sizes(permuted(view.strides, order)), view.offset.constant()}, tensor,
           dense(tensor.sizes()));
  if (dtype != view.dtype()) tensor = evaluated(Cast{dtype}, {tensor});
  return transposed(constant_view(std::move(tensor)), inverse(order));
}

Axes followed_by(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// [output channels, ...] as [group, its output channels, ...].
View by_group(View weights, int64_t groups) {
  const Dim each = floor_div(weights.shape[0], groups);
  weights.shape[0] = each;
  weights.shape.insert(weights.shape.begin(), groups);
  weights.strides.insert(weights.strides.begin(), groups == 1 ? 0 : each * weights.strides[0]);
  return weights;
}

class AnchorLowering {
 public:
  AnchorLowering(GpuGenerator& generator, ProgramBuilder& steps, const Node& anchor,
                 const Fusion& fusion)
      : generator_(generator),
        steps_(steps),
        anchor_(anchor),
        fusion_(fusion),
        rank_(anchor.output().rank()) {}

  void lower() {
    if (const auto* conv = anchor_.as<Conv>()) lower_conv(*conv);
    if (const auto* pool = anchor_.as<Pool>()) lower_pool(*pool);
    if (anchor_.as<MatMul>()) lower_matmul();
    if (anchor_.as<Attention>())
      add_kernel("attention", [&](Kernel& k) { emit_attention(k, anchor_, fusion_); });
  }

 private:
  Value result() const { return anchor_.output(); }
  bool is_f32() const { return result().dtype() == DType::F32; }
  bool on_tensor_cores() const { return generator_.context().uses_tensor_cores(result().dtype()); }
  DType operand_type() const { return is_f32() ? generator_.operand_type() : result().dtype(); }

  View operand(size_t index) {
    const View& view = fusion_.input(anchor_.input(index));
    return view.buffer->kind == Buffer::Kind::Positions ? steps_.copied(view, all_axes(rank_))
                                                        : view;
  }

  void add_kernel(const std::string& anchor_name, const std::function<void(Kernel&)>& emit) {
    generator_.add_kernel(steps_, anchor_name + describe(fusion_.body), emit);
  }

  View laid_out(const View& view, const Axes& order, DType dtype) {
    return view.is_constant() ? packed(view, order, dtype) : steps_.copied(view, order, dtype);
  }

  // Tensor cores read the weights of one output together, and threads those of one input.
  Axes weight_order(const Axes& outer, int column_axis, const Axes& depth_axes) const {
    return followed_by(outer, on_tensor_cores() ? followed_by({column_axis}, depth_axes)
                                                : followed_by(depth_axes, {column_axis}));
  }

  // An image with few channels is read as it lies. With more, a copy pays for wide accesses.
  View image() {
    View x = operand(0);
    const bool is_ready =
        x.strides[1] == 1 && (!on_tensor_cores() || !anchor_.as<Conv>() || x.dtype() == DType::F16);
    if (is_ready || typical(x.shape[1]) < 8) return x;
    // A pool's result may be compared with `x`, to find its peaks, so that copy does not round.
    return steps_.copied(x, channels_last(rank_), anchor_.as<Pool>() ? x.dtype() : operand_type());
  }

  void lower_pool(const Pool& pool) {
    const View x = image();
    add_kernel(format("{} pool {}", name(pool.reduction), describe(pool.window)),
               [&](Kernel& k) { emit_pool(k, pool, x, result(), fusion_); });
  }

  void lower_depthwise(const Window& window) {
    const View x = image();
    const View weights =
        laid_out(operand(1), followed_by(spatial_axes(rank_), {1, 0}), result().dtype());
    add_kernel("depthwise " + describe(window),
               [&](Kernel& k) { emit_depthwise(k, window, x, weights, result(), fusion_); });
  }

  void lower_conv(const Conv& conv) {
    const Shape& filters = anchor_.input(1).shape();
    if (conv.groups > 1 && filters[0] == conv.groups && filters[1] == 1)
      return lower_depthwise(conv.window);
    const View x = image();
    Axes depth_axes = patch_axes(x);
    const View weights = by_group(
        laid_out(operand(1), weight_order({}, 0, depth_axes), operand_type()), conv.groups);
    for (int& axis : depth_axes) ++axis;
    const Matrix left = patch_matrix(conv, x, fusion_.shape);
    const Matrix right = strided_matrix(weights, weights.shape, {0}, {1}, depth_axes);
    add_product("conv " + describe(conv.window), {left,
                                                  right,
                                                  {fusion_,
                                                   result(),
                                                   {},
                                                   followed_by({0}, spatial_axes(rank_)),
                                                   1,
                                                   conv.groups,
                                                   left.rows,
                                                   right.rows}});
  }

  void lower_matmul() {
    const int down = rank_ - 2;
    const int across = rank_ - 1;
    const View a = operand(0);
    View b = operand(1);
    if (b.is_constant())
      b = packed(b, weight_order(all_axes(down), across, {down}), operand_type());

    // Batches that share their right operand are just more rows.
    Axes batch_axes;
    Axes row_axes;
    for (int axis = 0; axis < down; ++axis)
      (b.strides[axis] == 0 ? row_axes : batch_axes).push_back(axis);
    row_axes.push_back(down);
    Shape a_shape = fusion_.shape;
    Shape b_shape = fusion_.shape;
    a_shape[across] = b_shape[down] = b.shape[down];
    const Matrix left = strided_matrix(a, a_shape, batch_axes, row_axes, {across});
    const Matrix right = strided_matrix(b, b_shape, batch_axes, {across}, {down});
    const Dim batches = element_count(permuted(fusion_.shape, batch_axes));
    add_product("matmul", {left,
                           right,
                           {fusion_, result(), batch_axes, row_axes, across, batches, left.rows,
                            right.rows}});
  }

  void add_product(const std::string& name, const Product& product) {
    add_kernel(name, [&](Kernel& k) { emit_product(k, product); });
  }

  GpuGenerator& generator_;
  ProgramBuilder& steps_;
  const Node& anchor_;
  const Fusion& fusion_;
  int rank_;
};

}  // namespace

void lower_anchor(GpuGenerator& generator, ProgramBuilder& steps, const Node& anchor,
                  const Fusion& fusion) {
  AnchorLowering(generator, steps, anchor, fusion).lower();
}

}  // namespace kiln::gpu
