#include "targets/cpu/lower_fused.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "ops/matmul.h"
#include "ops/pointwise.h"
#include "targets/cpu/kernels/conv.h"
#include "targets/cpu/kernels/loops.h"
#include "targets/cpu/kernels/matmul.h"
#include "targets/cpu/kernels/window.h"
#include "targets/cpu/kernels/winograd.h"

namespace kiln::cpu {
namespace {

template <class... Ops>
const Node* find_node(const Graph& body) {
  const auto found = std::ranges::find_if(
      body.nodes(), [](const Node& node) { return ((node.as<Ops>() != nullptr) || ...); });
  return found == body.nodes().end() ? nullptr : &*found;
}

std::string describe(const Window& window) {
  const auto spell = [](int64_t number) { return std::to_string(number); };
  const int64_t stride = std::ranges::max(window.stride);
  return join(window.size, spell, "x") + (stride > 1 ? "/" + spell(stride) : "");
}

// The ops of `body`, without `anchor`.
std::string describe(const Graph& body, const Node* anchor) {
  std::vector<std::string_view> names;
  for (const Node& node : body.nodes()) {
    if (&node == anchor) continue;
    const auto* pointwise = node.as<Pointwise>();
    names.push_back(pointwise != nullptr ? name(pointwise->fn) : node.op().name());
  }
  const std::string text = join(names, [](std::string_view name) { return name; });
  return anchor != nullptr && !text.empty() ? " + " + text : text;
}

class FusedLowering {
 public:
  FusedLowering(const Node& node, std::vector<View> inputs, Layout& layout, ProgramBuilder& steps)
      : node_(node),
        layout_(layout),
        steps_(steps),
        fusion_{*node.regions()[0], std::move(inputs)},
        anchor_(find_node<Conv, MatMul, Pool>(fusion_.body)) {}

  std::vector<View> lower() {
    if (anchor_ == nullptr) {
      lower_loops();
      return fusion_.outputs;
    }
    fusion_.shape = anchor_->output().shape();
    const int rank = anchor_->output().rank();
    place_outputs(anchor_->as<MatMul>() ? all_axes(rank) : channels_last(rank), false);
    if (element_count(fusion_.shape) == 0) return fusion_.outputs;
    if (const auto* conv = anchor_->as<Conv>()) lower_conv(*conv);
    if (const auto* pool = anchor_->as<Pool>()) lower_pool(*pool);
    if (anchor_->as<MatMul>()) lower_matmul();
    return fusion_.outputs;
  }

 private:
  const View& operand(size_t index) const { return fusion_.input(anchor_->input(index)); }
  Value result() const { return anchor_->output(); }

  void place_outputs(const Axes& order, bool can_transpose) {
    for (const Value output : node_.outputs()) {
      fusion_.outputs.push_back(layout_.place(output, order, can_transpose));
    }
  }

  void add_kernel(const std::string& anchor_name, const std::function<void(Kernel&)>& emit) {
    steps_.add_kernel(anchor_name + describe(fusion_.body, anchor_), emit);
  }

  void name_layer(Kernel& k) const {
    k.launch().layer = format("{}, {} lanes, {} threads: {} of {} and {}", k.machine().cpu,
                              k.machine().lanes(), k.context().threads, k.launch().description,
                              to_string(anchor_->input(0).type()), to_string(operand(1).shape));
  }

  View with_contiguous_channels(const View& x) {
    return steps_.contiguous(x, channels_last(x.rank()));
  }

  // The order in memory of the input that has most to read.
  Axes leading_order() const {
    Axes order = all_axes(static_cast<int>(fusion_.shape.size()));
    int most = 0;
    for (const View& view : fusion_.inputs) {
      const auto axes = std::ranges::count_if(view.strides, [](const Dim& s) { return s != 0; });
      const int weight = 2 * static_cast<int>(axes) + (view.is_constant() ? 0 : 1);
      if (weight > most) {
        most = weight;
        order = view.order();
      }
    }
    return order;
  }

  void lower_loops() {
    const Node* reduce = find_node<Reduce>(fusion_.body);
    fusion_.shape = (reduce != nullptr ? reduce->input(0) : node_.output()).shape();
    const Axes order = leading_order();
    place_outputs(order, reduce == nullptr);
    add_kernel("", [&](Kernel& k) {
      emit_loops(k, fusion_, reduce != nullptr ? order : fusion_.outputs[0].order());
    });
  }

  void lower_matmul() {
    const View left = steps_.contiguous(operand(0), all_axes(operand(0).rank()));
    add_kernel("matmul", [&](Kernel& k) {
      name_layer(k);
      emit_matmul(k, left, operand(1), result(), fusion_);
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
    const View weights = steps_.contiguous(operand(1), order);
    add_kernel("depthwise " + describe(window),
               [&](Kernel& k) { emit_depthwise(k, window, x, weights, result(), fusion_); });
  }

  void lower_conv(Conv conv) {
    const View& weights = operand(1);
    if (conv.groups > 1 && weights.shape[0] == conv.groups && weights.shape[1] == 1) {
      return lower_depthwise(conv.window);
    }
    const bool has_few_channels = conv.groups == 1 && weights.shape[1].upper() <= 4;
    const View x = has_few_channels && conv.window.size.back() > 1
                       ? absorb_padding(operand(0), conv.window)
                       : with_contiguous_channels(operand(0));
    add_kernel("conv " + describe(conv.window), [&](Kernel& k) {
      name_layer(k);
      const std::optional<int> side = choose_winograd(k, conv, weights, fusion_.shape);
      if (side) return emit_winograd(k, *side, conv.window, x, weights, result(), fusion_);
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
    steps_.fill_border(padded, before, x.shape,
                       constant_view(Tensor::from_integers(x.dtype(), {}, {0})));
    View inside = padded;
    for (int axis = 2; axis < x.rank(); ++axis) {
      inside = sliced(inside, axis, before[axis], x.shape[axis]);
    }
    steps_.copy(x, inside);
    return padded;
  }

  const Node& node_;
  Layout& layout_;
  ProgramBuilder& steps_;
  Fusion fusion_;
  const Node* anchor_;
};

}  // namespace

std::vector<View> lower_fused(const Node& node, std::vector<View> inputs, Layout& layout,
                              ProgramBuilder& steps) {
  return FusedLowering(node, std::move(inputs), layout, steps).lower();
}

}  // namespace kiln::cpu
