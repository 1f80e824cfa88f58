#include <algorithm>

#include "compose/batching.h"
#include "compose/convolution.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "compose/windows.h"
#include "import/tf/ops/layout.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

enum class Padding : uint8_t { Valid, Same, Explicit };

void pad_explicitly(const Node& node, const Layout& layout, Window& window) {
  const Sizes pairs = node.integers("explicit_paddings");
  Sizes sides[2];
  for (size_t i = 0; i < pairs.size(); ++i) sides[i % 2].push_back(pairs[i]);
  window.pad_before = to_shape(layout.spatial("the first of explicit_paddings", sides[0], 0));
  window.pad_after = to_shape(layout.spatial("the second of explicit_paddings", sides[1], 0));
}

// `size` is spatial, `strides` has every axis, and `input` has its channels first.
Window read_window(const Node& node, const Layout& layout, const Shape& input, const Sizes& size,
                   const Sizes& strides) {
  const std::string_view rates = node.has("rates") ? "rates" : "dilations";
  const Sizes dilations = node.integers(rates, Sizes());
  Window window{size, layout.spatial("strides", strides),
                dilations.empty() ? Sizes(size.size(), 1) : layout.spatial(rates, dilations),
                Shape(size.size(), 0), Shape(size.size(), 0)};
  Pool{Reduction::Sum, window}.infer({{DType::F32, input}});  // rejects numbers out of range
  const auto padding = node.choice<Padding>(
      "padding",
      {{"VALID", Padding::Valid}, {"SAME", Padding::Same}, {"EXPLICIT", Padding::Explicit}});
  if (padding == Padding::Explicit) pad_explicitly(node, layout, window);
  return padding == Padding::Same ? padded_to_same(window, input, OddPadding::After) : window;
}

// Gives `apply(window)`. TensorFlow rounds the number of windows toward zero, so an axis that is
// short of one window by less than two strides gives an empty result, and not an error.
template <class Apply>
Value slide(Builder& b, Value x, Window window, Apply apply) {
  Axes empty_axes;
  for (int i = 0; i < window.rank(); ++i) {
    const Dim padding = window.pad_before[i] + window.pad_after[i];
    const Dim lack = window.extent(i) - padding - x.dim(2 + i);
    if (!padding.is_constant() || !(lack.is_constant() || lack.from_inputs())) continue;
    if (b.decide(at_most(lack, 0), true) || b.decide(at_least(lack, 2 * window.stride[i]), false))
      continue;
    window.pad_after[i] += b.known(lack);
    empty_axes.push_back(2 + i);
  }
  Value y = apply(window);
  for (const int axis : empty_axes) y = b.slice(y, axis, 0, 0);
  return y;
}

Value conv_of(Builder& b, Value x, Value weights, const Window& window, int64_t groups) {
  return slide(b, x, window, [&](const Window& fit) { return b.conv(x, weights, fit, groups); });
}

Value max_pool_of(Builder& b, Value x, const Window& window) {
  return slide(b, x, window, [&](const Window& fit) { return b.pool(Reduction::Max, x, fit); });
}

// The window of `weights`, which are laid out as those of a Conv.
Window filter_window(const Node& node, Builder& b, const Layout& layout, const Shape& input,
                     Value weights) {
  Sizes size;
  for (int axis = 2; axis < weights.rank(); ++axis) size.push_back(b.known(weights.dim(axis)));
  return read_window(node, layout, input, size, node.integers("strides"));
}

Value filter_input(const Node& node, int rank) {
  const Value filter = node.input(1);
  if (filter.rank() != rank)
    fail("the filter has shape {}, but needs {} axes", to_string(filter.shape()), rank);
  return filter;
}

// From [window size..., channels, output channels] to the weights of a Conv.
Value conv_weights(Builder& b, Value filter) {
  Axes order = axis_range(0, filter.rank() - 2);
  order.insert(order.begin(), {filter.rank() - 1, filter.rank() - 2});
  return b.transpose(filter, order);
}

// The filter is [height, width, channels, multiplier].
Value depthwise_weights(const Node& node, Builder& b, const Dim& channels) {
  const Value filter = filter_input(node, 4);
  b.require(equal(channels, filter.dim(2)), "the input has {} channels, but the filter takes {}",
            {channels, filter.dim(2)});
  return conv_weights(
      b, b.reshape(filter, {filter.dim(0), filter.dim(1), 1, filter.dim(2) * filter.dim(3)}));
}

// The input may have a multiple of the channels that the weights take.
int64_t group_count(Builder& b, const Dim& channels, Value weights) {
  if (b.decide(equal(channels, weights.dim(1)), true)) return 1;
  return std::max<int64_t>(b.known(floor_div(channels, max(weights.dim(1), 1))), 1);
}

Value convolve(const Node& node, Builder& b, Value input, int spatial_rank) {
  const Layout layout(node, b, spatial_rank);
  const Value x = layout.channels_first(input);
  const Value weights = conv_weights(b, filter_input(node, x.rank()));
  return layout.declared(conv_of(b, x, weights, filter_window(node, b, layout, x.shape(), weights),
                                 group_count(b, x.dim(1), weights)));
}

template <int kSpatialRank>
Value conv(const Node& node, Builder& b) {
  return convolve(node, b, node.input(0), kSpatialRank);
}

Value conv_with_batch_dims(const Node& node, Builder& b) {
  const Shape& shape = node.input(0).shape();
  const int64_t batch_rank = node.integer("batch_dims", 1);
  if (batch_rank < 0 || batch_rank > std::ssize(shape) - 2)
    fail("batch_dims is {}, but the input has shape {}", batch_rank, to_string(shape));
  const Shape batch(shape.begin(), shape.begin() + batch_rank);
  const Shape image(shape.begin() + batch_rank, shape.end());
  const Value x = b.reshape(node.input(0), joined({element_count(batch)}, image));
  const Value y = convolve(node, b, x, x.rank() - 2);
  return b.reshape(y, joined(batch, Shape(y.shape().begin() + 1, y.shape().end())));
}

Value depthwise_conv(const Node& node, Builder& b) {
  const Layout layout(node, b, 2);
  const Value x = layout.channels_first(node.input(0));
  const Value weights = depthwise_weights(node, b, x.dim(1));
  return layout.declared(conv_of(b, x, weights, filter_window(node, b, layout, x.shape(), weights),
                                 b.known(node.input(1).dim(2))));
}

// The transpose of the convolution that would make input 2 from a tensor of the shape in input 0.
template <int kSpatialRank, bool kDepthwise = false>
Value conv_backprop_input(const Node& node, Builder& b) {
  const Layout layout(node, b, kSpatialRank);
  const Value y = layout.channels_first(node.input(2));
  const Value filter = filter_input(node, y.rank());
  const Shape given = node.dims(b, 0);
  const Shape shape = given.size() == kSpatialRank
                          ? joined({y.dim(0), filter.dim(kSpatialRank)}, given)
                          : layout.channels_first("input_sizes", given);
  const Value weights = kDepthwise ? depthwise_weights(node, b, shape[1]) : conv_weights(b, filter);
  const Window window = filter_window(node, b, layout, shape, weights);
  Shape convolved = {shape[0], weights.dim(0)};
  for (int i = 0; i < kSpatialRank; ++i) convolved.push_back(window.output_size(i, shape[2 + i]));
  require_shape(b, "out_backprop, with its channels first,", y, convolved);
  const int64_t groups = kDepthwise ? b.known(filter.dim(2)) : group_count(b, shape[1], weights);
  b.require(equal(shape[1], weights.dim(1) * groups),
            "input_sizes has {} channels, but the filter takes {}", {shape[1], weights.dim(1)});
  return layout.declared(
      conv_transpose(b, y, weights, {}, cropped_to(window, y.shape(), shape), groups));
}

// Input 0 with its channels first, and the window that "ksize" or "ksizes" gives it.
struct Pooling {
  Layout layout;
  Expr x;
  Window window;

  Pooling(const Node& node, Builder& b, int spatial_rank)
      : layout(node, b, spatial_rank), x(layout.channels_first(node.input(0))) {
    // MaxPoolV2 has inputs where the others have attributes.
    const auto list = [&](std::string_view name, size_t index) {
      return node.has(name) ? node.integers(name) : node.known(b, index);
    };
    const std::string_view name = node.has("ksizes") ? "ksizes" : "ksize";
    window = read_window(node, layout, x.shape(), layout.spatial(name, list(name, 1)),
                         list("strides", 2));
  }
};

template <int kSpatialRank>
Value max_pool(const Node& node, Builder& b) {
  const auto [layout, x, window] = Pooling(node, b, kSpatialRank);
  return layout.declared(max_pool_of(b, x, window));
}

template <int kSpatialRank>
Value avg_pool(const Node& node, Builder& b) {
  const Pooling pooling(node, b, kSpatialRank);
  const Window counted = unpadded(pooling.window);
  const auto average = [&](const Window& fit) { return average_pool(pooling.x, fit, counted); };
  return pooling.layout.declared(slide(b, pooling.x, pooling.window, average));
}

Values max_pool_with_argmax(const Node& node, Builder& b) {
  const auto [layout, x, window] = Pooling(node, b, 2);
  const Expr y(b, max_pool_of(b, x, window));
  Expr pixel = max_pool_offsets(x, window, y);
  if (node.flag("include_batch_in_index"))
    pixel = pixel + positions(b, x.dim(0), 0, 4) * (x.dim(2) * x.dim(3));
  const Expr index = pixel * x.dim(1) + positions(b, x.dim(1), 1, 4);
  return {layout.declared(y), layout.declared(index.cast(node.dtype("Targmax", DType::I64)))};
}

template <int kSpatialRank>
Value extract_patches(const Node& node, Builder& b) {
  const auto [layout, x, window] = Pooling(node, b, kSpatialRank);
  const WindowTaps taps = window_taps(x, window);
  Axes order = {0};
  for (const int axis : taps.axes) order.push_back(axis - 1);
  const Shape shape =
      joined(permuted(taps.values.shape(), order), {x.dim(1) * element_count(window.size)});
  order.insert(order.end(), taps.axes.begin(), taps.axes.end());
  order.push_back(1);
  return b.reshape(b.transpose(select(taps.is_inside, taps.values, 0), order), shape);
}

Value dilation(const Node& node, Builder& b) {
  const Layout layout(node, b, 2);
  const Expr x = layout.channels_first(node.input(0));
  const Value filter = filter_input(node, 3);
  require_shape(b, "the filter", filter, {filter.dim(0), filter.dim(1), x.dim(1)});
  const Value heights = conv_weights(b, unsqueeze(b, filter, {3}));
  const WindowTaps taps = window_taps(x, filter_window(node, b, layout, x.shape(), heights));
  const Expr raised = select(taps.is_inside, taps.values + unsqueeze(b, heights, {2, 4}),
                             b.constant(identity_of(Reduction::Max, x.dtype())));
  return layout.declared(squeeze(b, raised.reduce(Reduction::Max, taps.axes), taps.axes));
}

// The old forms have one block size for two axes, as an attribute.
template <auto kMove>
Value move_blocks(const Node& node, Builder& b) {
  const bool is_old = node.has("block_size");
  const Sizes block = is_old ? Sizes(2, node.integer("block_size")) : node.known(b, 1);
  const size_t amounts = is_old ? 1 : 2;
  require_shape(b, "the padding or crop", node.input(amounts), {std::ssize(block), 2});
  const Shape pairs = node.dims(b, amounts);
  Shape sides[2];
  for (size_t i = 0; i < pairs.size(); ++i) sides[i % 2].push_back(pairs[i]);
  return kMove(b, node.input(0), block, sides[0], sides[1]);
}

}  // namespace

Operators window_operators() {
  return {
      {"AvgPool", avg_pool<2>},
      {"AvgPool3D", avg_pool<3>},
      {"BatchToSpace", move_blocks<batch_to_space>},
      {"BatchToSpaceND", move_blocks<batch_to_space>},
      {"Conv", conv_with_batch_dims},
      {"Conv2D", conv<2>},
      {"Conv2DBackpropInput", conv_backprop_input<2>},
      {"Conv3D", conv<3>},
      {"Conv3DBackpropInputV2", conv_backprop_input<3>},
      {"DepthwiseConv2dNative", depthwise_conv},
      {"DepthwiseConv2dNativeBackpropInput", conv_backprop_input<2, true>},
      {"Dilation2D", dilation},
      {"ExtractImagePatches", extract_patches<2>},
      {"ExtractVolumePatches", extract_patches<3>},
      {"MaxPool", max_pool<2>},
      {"MaxPool3D", max_pool<3>},
      {"MaxPoolV2", max_pool<2>},
      {"MaxPoolWithArgmax", max_pool_with_argmax},
      {"SpaceToBatch", move_blocks<space_to_batch>},
      {"SpaceToBatchND", move_blocks<space_to_batch>},
  };
}

}  // namespace kiln::tf
