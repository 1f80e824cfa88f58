#include "targets/cpu/generator.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "targets/common/integer_ops.h"
#include "targets/cpu/code/formats.h"
#include "targets/cpu/denormals.h"
#include "targets/cpu/kernels/coded_panels.h"
#include "targets/cpu/kernels/conv.h"
#include "targets/cpu/kernels/cumulate.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/loops.h"
#include "targets/cpu/kernels/matmul.h"
#include "targets/cpu/kernels/scatter.h"
#include "targets/cpu/kernels/window.h"
#include "targets/cpu/kernels/winograd.h"

namespace kiln::cpu {
namespace {

class AnchorLowering {
 public:
  AnchorLowering(CpuGenerator& generator, ProgramBuilder& steps, const Node& anchor,
                 const Fusion& fusion)
      : generator_(generator), steps_(steps), anchor_(anchor), fusion_(fusion) {}

  void lower() {
    if (const Conv* conv = conv_of(anchor_)) return lower_conv(*conv);
    if (const auto* pool = anchor_.as<Pool>()) return lower_pool(*pool);
    if (const auto* coded = anchor_.as<CodedMatMul>()) return lower_coded_matmul(*coded);
    lower_matmul();
  }

 private:
  const View& operand(size_t index) const { return fusion_.input(anchor_.input(index)); }
  Value result() const { return anchor_.output(); }

  void add_kernel(const std::string& anchor_name, const std::function<void(Kernel&)>& emit) {
    generator_.add_kernel(steps_, anchor_name + describe(fusion_.body), [&](Kernel& k) {
      k.launch().denormals = denormals_of(fusion_);
      emit(k);
    });
  }

  void name_layer(Kernel& k) const {
    k.launch().layer = format("{}, {} lanes, {} threads: {} of {} and {}", k.machine().cpu,
                              k.machine().lanes(), k.context().threads, k.launch().description,
                              to_string(anchor_.input(0).type()), to_string(operand(1).shape));
    if (k.machine().multiplies_in_bf16) k.launch().layer += " in bf16";
  }

  View with_contiguous_channels(const View& x) {
    return steps_.contiguous(x, channels_last(x.rank()));
  }

  void lower_matmul() {
    const View left = steps_.contiguous(operand(0), all_axes(operand(0).rank()));
    add_kernel("matmul", [&](Kernel& k) {
      name_layer(k);
      emit_matmul(k, left, operand(1), result(), fusion_);
    });
  }

  void lower_coded_matmul(const CodedMatMul& op) {
    const View left = steps_.contiguous(operand(0), all_axes(operand(0).rank()));
    const CodedWeights weights{op, operand(1).buffer->contents, operand(2).buffer->contents,
                               operand(3).buffer->contents};
    const View right =
        new_view(Buffer::Kind::Temporary, op.weights_type(left.rank(), fusion_.shape.back()),
                 all_axes(left.rank()));
    add_kernel(format("{}-bit matmul", op.bits), [&](Kernel& k) {
      name_layer(k);
      emit_matmul(k, left, right, result(), fusion_, &weights);
    });
  }

  void lower_pool(const Pool& pool) {
    const View x = with_contiguous_channels(operand(0));
    add_kernel(format("{} pool {}", name(pool.reduction), describe(pool.window)),
               [&](Kernel& k) { emit_pool(k, pool, x, result(), fusion_); });
  }

  void lower_depthwise(const Window& window) {
    const View x = with_contiguous_channels(operand(0));
    Axes order = all_axes(x.rank());
    std::rotate(order.begin(), order.begin() + 1, order.end());
    const View weights = flushed(steps_.contiguous(operand(1), order));
    add_kernel("depthwise " + describe(window),
               [&](Kernel& k) { emit_depthwise(k, window, x, weights, result(), fusion_); });
  }

  bool suits_depthwise(const Conv& conv) const {
    const Shape& weights = operand(1).shape;
    if (conv.groups == 1 || weights[0] != conv.groups || weights[1] != 1) return false;
    return !anchor_.as<IntegerProduct>() ||
           (anchor_.inputs().size() == 3 && element_count(conv.window.size) <= kMostDepthwiseCodes);
  }

  void lower_conv(Conv conv) {
    if (suits_depthwise(conv)) return lower_depthwise(conv.window);
    const View& weights = operand(1);
    const bool has_few_channels = conv.groups == 1 && weights.shape[1].upper() <= 4;
    const View x = has_few_channels && conv.window.size.back() > 1
                       ? absorb_padding(operand(0), conv.window)
                       : with_contiguous_channels(operand(0));
    add_kernel("conv " + describe(conv.window), [&](Kernel& k) {
      name_layer(k);
      if (const auto winograd = choose_winograd(k, conv, weights, result(), fusion_)) {
        return emit_winograd(k, *winograd, conv.window, x, weights, result(), fusion_);
      }
      emit_conv(k, conv, x, weights, result(), fusion_);
    });
  }

  // Moves the padding from `window` into a dense copy of `x`. Each row of the window is then one
  // stretch of memory, which matters where a single pixel is too short to loop over.
  View absorb_padding(const View& x, Window& window) {
    const Axes order = channels_last(x.rank());
    Shape before(x.rank());
    Shape shape = x.shape;
    for (int axis = 0; axis < window.rank(); ++axis) {
      before[axis + 2] = std::exchange(window.pad_before[axis], 0);
      shape[axis + 2] += before[axis + 2] + std::exchange(window.pad_after[axis], 0);
    }
    if (shape == x.shape && x.is_dense(order)) return with_contiguous_channels(x);
    View padded = new_view(Buffer::Kind::Temporary, {x.dtype(), shape}, order);
    const View zero = anchor_.as<IntegerProduct>()
                          ? operand(2)
                          : constant_view(Tensor::from_integers(x.dtype(), {}, {0}));
    steps_.pad(x, before, zero, padded);
    return padded;
  }

  CpuGenerator& generator_;
  ProgramBuilder& steps_;
  const Node& anchor_;
  const Fusion& fusion_;
};

}  // namespace

void CpuGenerator::add_kernel(ProgramBuilder& steps, std::string description,
                              const std::function<void(Kernel&)>& emit) {
  Kernel kernel(context_);
  kernel.launch().description = std::move(description);
  emit(kernel);
  if (kernel.launch().items != 0) steps.add_kernel({std::move(kernel.launch()), jit_.add(kernel)});
}

void CpuGenerator::loops(ProgramBuilder& steps, std::string description, const Fusion& fusion,
                         const Axes& order) {
  add_kernel(steps, std::move(description), [&](Kernel& k) { emit_loops(k, fusion, order); });
}

void CpuGenerator::anchored(ProgramBuilder& steps, const Node& anchor, const Fusion& fusion) {
  AnchorLowering(*this, steps, anchor, fusion).lower();
}

void CpuGenerator::sizes(ProgramBuilder& steps, const DimTensor& op, const View& result) {
  add_kernel(steps, "sizes", [&](Kernel& k) {
    k.for_each_item(1, [&](Val /*item*/) {
      Val address = k.address(result);
      for (const Dim& element : op.elements) {
        const Val size = k.typed(k.size(element), DType::I64);
        k.store(address, narrow(apply_cast(size, op.dtype), op.dtype));
        address = address + size_of(op.dtype);
      }
    });
  });
}

void CpuGenerator::cumulate(ProgramBuilder& steps, const Cumulate& op, const View& x,
                            const View& result) {
  add_kernel(steps, "cumulate", [&](Kernel& k) { emit_cumulate(k, op, x, result); });
}

void CpuGenerator::scatter(ProgramBuilder& steps, const Scatter& op, const View& result,
                           const View& updates, const std::vector<View>& indices) {
  add_kernel(steps, "scatter", [&](Kernel& k) { emit_scatter(k, op, result, updates, indices); });
}

}  // namespace kiln::cpu
