#include "compose/blocks.h"
#include "compose/convolution.h"
#include "compose/shapes.h"
#include "compose/windows.h"
#include "import/tflite/ops/layer.h"
#include "import/tflite/quantization.h"
#include "import/tflite/registry.h"
#include "ops/integer_ops.h"

namespace kiln::tflite {
namespace {

// The options that `pattern` names for the last `rank` of depth, height and width.
Sizes by_axis(const Node& node, std::string_view pattern, size_t rank) {
  Sizes numbers;
  for (const char axis : std::string_view("dhw").substr(3 - rank))
    numbers.push_back(node.integer(format("{}_{}", pattern, axis), 1));
  return numbers;
}

// `input` has its channels first.
Window read_window(const Node& node, const Sizes& size, const Shape& input) {
  const size_t rank = size.size();
  const Window window{size, by_axis(node, "stride", rank), by_axis(node, "dilation", rank),
                      Shape(rank, 0), Shape(rank, 0)};
  Pool{Reduction::Sum, window}.infer({{DType::F32, input}});  // rejects numbers out of range
  return node.text("padding") == "SAME" ? padded_to_same(window, input, OddPadding::After) : window;
}

// `weights` are laid out as those of a Conv.
Window filter_window(const Node& node, Builder& b, Value weights, const Shape& input) {
  Sizes size;
  for (int axis = 2; axis < weights.rank(); ++axis) size.push_back(b.known(weights.dim(axis)));
  return read_window(node, size, input);
}

// The input may have a multiple of the channels that the weights take.
Value convolve(const Node& node, Builder& b, Value input, Value weights) {
  const Value x = to_channels_first(b, input);
  const int64_t groups = b.known(max(floor_div(x.dim(1), max(weights.dim(1), 1)), 1));
  const Value sums = b.conv(x, weights, filter_window(node, b, weights, x.shape()), groups);
  return to_channels_last(b, add_bias(node, {b, sums}, 1));
}

Value conv_2d(const Node& node, Builder& b) {
  Expr x(b, node.input_of_rank(0, 4));
  // The integer kernels take one scale, which several images would have to share.
  if (has_dynamic_range(node) && b.decide(equal(x.dim(0), 1), true)) {
    const Quantization q = quantization_for(x);
    x = dequantize(quantize(x, q), q);
  }
  return convolve(node, b, x, to_channels_first(b, node.input_of_rank(1, 4)));
}

Value depthwise_conv_2d(const Node& node, Builder& b) {
  const Value weights = b.transpose(node.input_of_rank(1, 4), {3, 0, 1, 2});
  return convolve(node, b, node.input_of_rank(0, 4), weights);
}

Value conv_3d_weights(const Node& node, Builder& b) {
  return b.transpose(node.input_of_rank(1, 5), {4, 3, 0, 1, 2});
}

Value conv_3d(const Node& node, Builder& b) {
  return convolve(node, b, node.input_of_rank(0, 5), conv_3d_weights(node, b));
}

// The window with which a convolution would make `y` from a tensor of the shape in input 0.
Window transposed_window(const Node& node, Builder& b, Value y, Value weights) {
  require_shape(b, "the output shape", node.input(0), {y.rank()});
  const Shape given = elements_of(b, node.input(0));
  const Shape shape = joined({y.dim(0), weights.dim(1)}, Shape(given.begin() + 1, given.end() - 1));
  return cropped_to(filter_window(node, b, weights, shape), y.shape(), shape);
}

Value spread(Builder& b, Value x, Value weights, Value bias, const Window& window) {
  if (bias) require_shape(b, "the bias", bias, {weights.dim(1)});
  return to_channels_last(b, conv_transpose(b, x, weights, bias, window, 1));
}

constexpr Layer kTransposed{.input = 2, .weights = 1, .bias = 3};

Value transposed_weights(Builder& b, Value filter) { return b.transpose(filter, {3, 0, 1, 2}); }

// Cutting the weights into phases would part them from their scales, so it multiplies integers.
Value spread_integers(const Node& node, Builder& b, const Window& window) {
  const Quantization of_x = quantization_of(b, node.declared_input(kTransposed.input));
  const Quantization of_weights = quantization_of(b, node.declared_input(kTransposed.weights));
  const Value x = to_channels_first(b, node.stored(kTransposed.input));
  const Value filter = centred({b, node.stored(kTransposed.weights)}, of_weights.zero_point);
  const Value sums = spread(b, centred({b, x}, of_x.zero_point), transposed_weights(b, filter),
                            node.optional_input(kTransposed.bias), window);
  return rescale({b, sums}, Expr(b, as_vector(b, of_weights.scale)) * of_x.scale);
}

Value transpose_conv(const Node& node, Builder& b) {
  const Value x = to_channels_first(b, node.input_of_rank(kTransposed.input, 4));
  const Value weights = transposed_weights(b, node.input_of_rank(kTransposed.weights, 4));
  const Window window = transposed_window(node, b, x, weights);
  if (is_byte(node.stored(kTransposed.input).dtype())) return spread_integers(node, b, window);
  return spread(b, x, weights, bias_of(node, b, kTransposed), window);
}

Value conv_3d_transpose(const Node& node, Builder& b) {
  const Value x = to_channels_first(b, node.input_of_rank(kTransposed.input, 5));
  const Value weights = conv_3d_weights(node, b);
  return spread(b, x, weights, bias_of(node, b, kTransposed),
                transposed_window(node, b, x, weights));
}

// MediaPipe's. With SAME, it crops what a convolution of the input would be padded by.
Value transpose_conv_with_bias(const Node& node, Builder& b) {
  const Value x = to_channels_first(b, node.input_of_rank(0, 4));
  const Value weights = transposed_weights(b, node.input_of_rank(1, 4));
  return spread(b, x, weights, bias_of(node, b), filter_window(node, b, weights, x.shape()));
}

Expr maximum(const Expr& x, const Window& window) {
  return {x.builder(), x.builder().pool(Reduction::Max, x, window)};
}

Expr average(const Expr& x, const Window& window) {
  return average_pool(x, window, unpadded(window));
}

Expr root_mean_square(const Expr& x, const Window& window) { return sqrt(average(x * x, window)); }

template <Expr (*kPool)(const Expr&, const Window&)>
Value pool_2d(const Node& node, Builder& b) {
  const Expr x(b, to_channels_first(b, node.input_of_rank(0, 4)));
  return to_channels_last(b, kPool(x, read_window(node, by_axis(node, "filter", 2), x.shape())));
}

}  // namespace

Operators window_operators() {
  using namespace option;
  const Option padding = one_of("padding", {"SAME", "VALID"});
  const Option stride_w = integer("stride_w");
  const Option stride_h = integer("stride_h");
  const Option dilation_w = integer("dilation_w", 1);
  const Option dilation_h = integer("dilation_h", 1);
  const Options pool = {padding,     stride_w, stride_h, integer("filter_w"), integer("filter_h"),
                        activation()};
  const Options volume = {padding,      integer("stride_d"),      stride_w,   stride_h,
                          activation(), integer("dilation_d", 1), dilation_w, dilation_h};
  return {
      {"AVERAGE_POOL_2D", pool_2d<average>, pool},
      {"CONV_2D", conv_2d, {padding, stride_w, stride_h, activation(), dilation_w, dilation_h}},
      {"CONV_3D", conv_3d, volume},
      {"CONV_3D_TRANSPOSE", conv_3d_transpose, volume},
      {.name = "Convolution2DTransposeBias",
       .import = transpose_conv_with_bias,
       .options = {one_of("padding", {"VALID", "SAME", "VALID"}), stride_w, stride_h},
       .has_struct_options = true},
      {"DEPTHWISE_CONV_2D",
       depthwise_conv_2d,
       {padding, stride_w, stride_h, {}, activation(), dilation_w, dilation_h}},
      {"L2_POOL_2D", pool_2d<root_mean_square>, pool},
      {"MAX_POOL_2D", pool_2d<maximum>, pool},
      {"TRANSPOSE_CONV", transpose_conv, {padding, stride_w, stride_h, activation()}},
  };
}

}  // namespace kiln::tflite
