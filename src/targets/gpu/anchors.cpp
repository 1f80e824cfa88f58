#include "targets/gpu/anchors.h"

#include <algorithm>

#include "ir/deferred.h"
#include "ops/constant_ops.h"
#include "ops/pointwise.h"
#include "ops/walk.h"
#include "targets/common/anchor_lowering.h"
#include "targets/common/contraction.h"
#include "targets/gpu/kernels/attention.h"
#include "targets/gpu/kernels/matvec.h"
#include "targets/gpu/kernels/product.h"
#include "targets/gpu/kernels/window.h"

namespace kiln::gpu {
namespace {

// A constant's elements with its axes in `order`, as `dtype`.
View packed(const View& view, const Axes& order, DType dtype) {
  const View source = transposed(view, order);
  const Sizes sizes = to_sizes(source.shape);
  const auto compute = [=] {
    Tensor tensor(source.dtype(), sizes);
    copy_box(sizes, read_all(source.buffer->contents),
             {to_sizes(source.strides), source.offset.constant()}, tensor, dense(sizes));
    return dtype != source.dtype() ? evaluated(Cast{dtype}, {tensor}) : tensor;
  };
  const Tensor tensor =
      deferred(dtype, {element_count(sizes)}, spell_layout(source), {flat_contents(view)}, compute)
          .reshaped(sizes);
  return transposed(constant_view(tensor), inverse(order));
}

Axes followed_by(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class GpuAnchorLowering final : public AnchorLowering {
 public:
  GpuAnchorLowering(GpuGenerator& generator, ProgramBuilder& steps, const Fusion& fusion)
      : AnchorLowering(steps, fusion), generator_(generator), rank_(result().rank()) {}

 private:
  bool is_f32() const { return result().dtype() == DType::F32; }
  bool on_tensor_cores() const { return generator_.context().uses_tensor_cores(result().dtype()); }
  DType operand_type() const { return is_f32() ? generator_.operand_type() : result().dtype(); }

  View operand(size_t index) {
    const View& view = fusion_.anchor_input(index);
    return view.buffer->kind == Buffer::Kind::Positions ? steps_.copied(view, all_axes(rank_))
                                                        : view;
  }

  std::vector<View> operands() const {
    std::vector<View> views;
    for (const Value input : anchor_.inputs()) views.push_back(fusion_.input(input));
    return views;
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

  void lower_attention() override {
    generator_.add_kernel(steps_, description("attention"),
                          [&](Kernel& k) { emit_attention(k, anchor_, fusion_); });
  }

  void lower_pool(const Pool& pool) override {
    const View x = image();
    generator_.add_kernel(steps_, description(pool),
                          [&](Kernel& k) { emit_pool(k, pool, x, result(), fusion_); });
  }

  void lower_depthwise(const Conv& conv) override {
    const Window& window = conv.window;
    const View x = image();
    const View weights =
        laid_out(operand(1), followed_by(spatial_axes(rank_), {1, 0}), result().dtype());
    generator_.add_kernel(steps_, description("depthwise", &window), [&](Kernel& k) {
      emit_depthwise(k, window, x, weights, result(), fusion_);
    });
  }

  void lower_conv(const Conv& conv) override {
    const View x = image();
    const Axes depth_axes = patch_axes(x);
    const View weights = laid_out(operand(1), weight_order({}, 0, depth_axes), operand_type());
    add_product(description("conv", &conv.window), patch_matrix(conv, x, fusion_.shape),
                conv_contraction(fusion_.shape, weights, conv.groups, depth_axes));
  }

  void lower_matmul() override {
    const int down = rank_ - 2;
    const int across = rank_ - 1;
    const View a = operand(0);
    View b = operand(1);
    if (b.is_constant())
      b = packed(b, weight_order(all_axes(down), across, {down}), operand_type());
    const Contraction c = matmul_contraction(fusion_.shape, b);
    Shape a_shape = fusion_.shape;
    a_shape[across] = c.right.depth();
    add_product(description("matmul"),
                strided_matrix(a, a_shape, c.batch_axes, c.row_axes, {across}), c);
  }

  void lower_weight_only_matmul(const WeightOnlyMatMul& op) override {
    add_packed_product(packed_weights(op, operands()));
  }

  void lower_block_matmul(const BlockMatMul& op) override {
    add_packed_product(packed_weights(op, operands()));
  }

  // Where the number of rows varies there are two kernels, of which each run takes one.
  void add_packed_product(const PackedWeights& weights) {
    const View a = operand(0);
    const Axes row_axes = all_axes(rank_ - 1);
    const Matrix left = strided_matrix(a, a.shape, {}, row_axes, {rank_ - 1});
    const Destination to{fusion_, result(), {}, row_axes, rank_ - 1, 1, left.rows, weights.columns};
    const auto add = [&](const Dim& is_taken, const std::function<void(Kernel&)>& emit) {
      if (is_taken == 0) return;
      generator_.add_kernel(steps_, description(format("{}-bit matmul", weights.bits)),
                            [&](Kernel& k) {
                              emit(k);
                              k.launch().items *= is_taken;
                              k.launch().flops *= is_taken;
                            });
    };
    const Dim has_many_rows =
        has_matvec(generator_.context().machine) ? min(max(left.rows - kMaxMatvecRows, 0), 1) : 1;
    add(1 - has_many_rows, [&](Kernel& k) { emit_matvec(k, left, weights, to); });
    add(has_many_rows,
        [&](Kernel& k) { emit_product(k, {left, packed_matrix(weights, left.depth), to}); });
  }

  void add_product(std::string name, const Matrix& left, const Contraction& c) {
    const auto& [weights, batch_axes, depth_axes, column_axis] = c.right;
    const Matrix right =
        strided_matrix(weights, weights.shape, batch_axes, {column_axis}, depth_axes);
    const Destination destination{fusion_,       result(),          c.batch_axes, c.row_axes,
                                  c.column_axis, c.right.batches(), left.rows,    right.rows};
    generator_.add_kernel(steps_, std::move(name),
                          [&](Kernel& k) { emit_product(k, {left, right, destination}); });
  }

  GpuGenerator& generator_;
  int rank_;
};

}  // namespace

void lower_anchor(GpuGenerator& generator, ProgramBuilder& steps, const Fusion& fusion) {
  GpuAnchorLowering(generator, steps, fusion).lower();
}

}  // namespace kiln::gpu
