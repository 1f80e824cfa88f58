// Convolutions and matrix products of quantised operands.

#include <numeric>
#include <utility>

#include "compose/bits.h"
#include "compose/block_weights.h"
#include "compose/indexing.h"
#include "compose/linear.h"
#include "compose/shapes.h"
#include "import/onnx/ops/delegate.h"
#include "import/onnx/ops/quantized_operands.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/movement.h"

namespace kiln::onnx {
namespace {

// The axes along which the two operands of a matrix product may have varying parameters.
constexpr int kRows = -2;
constexpr int kColumns = -1;

constexpr int64_t kLongestIntegerBlock = 1 << 15;  // whose sums surely fit an i32

// `quants` less the zero point at input `index`.
Expr centred_by(const Node& node, Builder& b, Value quants, size_t index, int axis) {
  return centred({b, quants}, parameter(node, b, index, quants, axis, quants.dtype()));
}

Expr scale_at(const Node& node, Builder& b, size_t index, Value x, int axis) {
  return {b, b.cast(parameter(node, b, index, x, axis), DType::F32)};
}

Expr product(const Expr& left, const Expr& right) {
  const DType dtype = is_float(left.dtype()) ? left.dtype() : right.dtype();
  return {left.builder(), matrix_product(left.builder(), left.cast(dtype), right.cast(dtype))};
}

// Of the scales at two inputs, for the rows and the columns of a matrix product.
Expr product_of_scales(const Node& node, size_t left, size_t right, const Expr& sum) {
  Builder& b = sum.builder();
  return scale_at(node, b, left, sum, kRows) * scale_at(node, b, right, sum, kColumns);
}

Expr with_bias(const Node& node, size_t index, const Expr& y) {
  Builder& b = y.builder();
  return node.has_input(index)
             ? y + Expr(b, fit_to(b, node.input(index), y.shape())).cast(y.dtype())
             : y;
}

Value matmul_integer(const Node& node, Builder& b) {
  return product(centred_by(node, b, node.input(0), 2, kRows),
                 centred_by(node, b, node.input(1), 3, kColumns));
}

Value qlinear_matmul(const Node& node, Builder& b) {
  const Expr sum = product(centred_by(node, b, node.input(0), 2, kRows),
                           centred_by(node, b, node.input(3), 5, kColumns));
  return requantize(sum, product_of_scales(node, 1, 4, sum),
                    {parameter(node, b, 6, sum, kRows), parameter(node, b, 7, sum, kRows)});
}

Value matmul_integer_to_float(const Node& node, Builder& b) {
  const Expr sum = product(centred_by(node, b, node.input(0), 4, kRows),
                           centred_by(node, b, node.input(1), 5, kColumns));
  const Expr y = rescale(sum, product_of_scales(node, 2, 3, sum));
  return with_bias(node, 6, y).cast(node.input(2).dtype());
}

Value dynamic_quantize_matmul(const Node& node, Builder& b) {
  const Value weights = node.input(1);
  const Quantization q{parameter(node, b, 2, weights, kColumns),
                       parameter(node, b, 3, weights, kColumns, weights.dtype())};
  return with_bias(node, 4, dynamic_product({b, node.input(0)}, weights, q));
}

Value qgemm(const Node& node, Builder& b) {
  const auto operand = [&](size_t index, std::string_view transposed, int axis) {
    const Value x = node.input(index);
    if (x.rank() != 2) {
      fail("\"{}\" must be a matrix, but has shape {}", node.input_name(index),
           to_string(x.shape()));
    }
    return centred_by(node, b, node.flag(transposed) ? transpose_matrices(b, x) : x, index + 2,
                      axis);
  };
  const Expr sum =
      with_bias(node, 6, product(operand(0, "transA", kRows), operand(3, "transB", kColumns)));
  const Expr scale = node.real("alpha", 1) * scale_at(node, b, 1, sum, kRows) *
                     scale_at(node, b, 4, sum, kColumns);
  if (!node.has_input(7)) return rescale(sum, scale);
  return requantize(sum, scale, whole_tensor(node, b, 7, node.input(0).dtype()));
}

// Centring comes first, so that the padding stands for the real number 0.
Expr convolve(const Node& node, Builder& b, size_t weights, size_t weights_zero_point) {
  const Values operands{centred_by(node, b, node.input(0), 2, 1),
                        centred_by(node, b, node.input(weights), weights_zero_point, 0)};
  return {b, import_as("Conv", node.with_inputs(operands), b)[0].tensor()};
}

Value conv_integer(const Node& node, Builder& b) { return convolve(node, b, 1, 3); }

Value qlinear_conv(const Node& node, Builder& b) {
  Expr sum = convolve(node, b, 3, 5);
  if (node.has_input(8)) sum = sum + parameter(node, b, 8, sum, 1);
  const Expr scale = as_scalar(b, node.input(1)) * scale_at(node, b, 4, sum, 1);
  return requantize(sum, scale, whole_tensor(node, b, 6, node.input(0).dtype()));
}

// Only the input and the result may have their channels last, and never the weights.
Value microsoft_qlinear_conv(const Node& node, Builder& b) {
  const Axes order = channels_first(node);
  Values inputs{b.transpose(node.input(0), order)};
  for (size_t index = 1; index <= 8; ++index) inputs.push_back(optional_input(node, index));
  return b.transpose(qlinear_conv(node.with_inputs(inputs), b), inverse(order));
}

int64_t size_attribute(const Node& node, std::string_view name) {
  const int64_t value = node.integer(name);
  if (value < 1 || value > INT32_MAX)
    fail("{} is {}, but must lie between 1 and 2^31", name, value);
  return value;
}

// The weights of MatMulNBits. Each of their N columns is cut into blocks, which have a scale and a
// zero point each.
class BlockedWeights {
 public:
  BlockedWeights(const Node& node, Builder& b)
      : node_(node),
        b_(b),
        depth_(size_attribute(node, "K")),
        columns_(size_attribute(node, "N")),
        block_(size_attribute(node, "block_size")),
        width_(read_width()) {}

  Value matrix() const {
    const Expr quants = unpacked(1, blocks() * block_);
    const Expr scale = per_block(node_.input(2));
    const Expr zero_point = read_zero_point();
    if (node_.has_input(4)) {
      // Each row names its block.
      const auto by_row = [&](Value x) { return take(b_, x, node_.input(4), 1); };
      return transpose_matrices(b_, real(first(quants, depth_), by_row(scale), by_row(zero_point)));
    }
    const Shape by_block{columns_, blocks(), 1};
    const Expr weights = real(quants.reshape({columns_, blocks(), block_}), scale.reshape(by_block),
                              zero_point.reshape(by_block));
    return transpose_matrices(b_, first(weights.reshape(quants.shape()), depth_));
  }

  // Accuracy level 4 permits rounding the rows of `x` to bytes.
  Value multiply(Value x) const {
    if (node_.integer("accuracy_level", 0) != 4 || x.rank() < 2 || !suits_integers())
      return matrix_product(b_, x, matrix());
    Shape shape = x.shape();
    b_.require(equal(std::exchange(shape.back(), depth_), depth_),
               "the input has {} columns, but K is {}", {x.shape().back(), depth_});
    const BlockMatMul op{width_, block_, columns_, node_.has_input(3)};
    Values inputs{b_.reshape(x, shape), grouped_words(b_, bytes(1, blocks() * block_)),
                  grouped_scales(b_, per_block(node_.input(2)))};
    if (op.has_zero_points) inputs.push_back(grouped_zero_points(b_, read_zero_point()));
    return b_.add(op, inputs);
  }

 private:
  bool suits_integers() const {
    const auto is_constant = [&](size_t index) {
      return constant_of(node_.input(index)) != nullptr;
    };
    const DType scale = node_.input(2).dtype();
    return width_ >= 4 && block_ % 16 == 0 && block_ <= kLongestIntegerBlock && is_constant(1) &&
           is_constant(2) && (scale == DType::F32 || is_half(scale)) && !node_.has_input(4) &&
           (!node_.has_input(3) || (is_constant(3) && node_.input(3).dtype() == DType::U8));
  }

  int read_width() const {
    const int64_t bits = node_.integer("bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) fail("bits is {}, but must be 2, 4 or 8", bits);
    return static_cast<int>(bits);
  }

  Dim blocks() const { return ceil_div(depth_, block_); }
  Expr per_block(Value x) const { return Expr(b_, x).reshape({columns_, blocks()}); }
  Expr first(const Expr& x, const Dim& count) const { return {b_, b_.slice(x, 1, 0, count)}; }

  // Those of input `index`, which hold `count` quantised values for each column.
  Expr bytes(size_t index, const Dim& count) const {
    const Expr x(b_, node_.input(index));
    if (x.dtype() != DType::U8) {
      fail("\"{}\" must be u8, but is {}", node_.input_name(index), name(x.dtype()));
    }
    return x.reshape({columns_, ceil_div(count * width_, 8)});
  }

  Expr unpacked(size_t index, const Dim& count) const {
    return first(split_bytes(bytes(index, count), width_), count);
  }

  Expr read_zero_point() const {
    if (!node_.has_input(3))
      return {b_, fill(b_, b_.scalar(DType::U8, 1 << (width_ - 1)), {columns_, blocks()})};
    return is_float(node_.input(3).dtype()) ? per_block(node_.input(3)) : unpacked(3, blocks());
  }

  Expr real(const Expr& quants, Value scale, Value zero_point) const {
    if (!is_float(zero_point.dtype())) return dequantize(quants, {scale, zero_point});
    return rescale(quants.cast(DType::F32) - b_.cast(zero_point, DType::F32), scale);
  }

  const Node& node_;
  Builder& b_;
  int64_t depth_;
  int64_t columns_;
  int64_t block_;
  int width_;
};

Value matmul_n_bits(const Node& node, Builder& b) {
  if (node.flag("weight_prepacked")) fail("weights that are prepacked for a GPU are not supported");
  const Expr x(b, node.input(0));
  const Expr y(b, BlockedWeights(node, b).multiply(x.cast(DType::F32)));
  return with_bias(node, 5, y).cast(x.dtype());
}

// What the 4-bit values of bitsandbytes stand for. NF4's are quantiles of a normal distribution.
Tensor bnb4_levels(const Node& node) {
  const std::vector<double> formats[] = {
      {0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25,  //
       0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25},
      {-1, -0.6961928010, -0.5250730515, -0.3949174881, -0.2844413817, -0.1847734302, -0.0910500363,
       0, 0.0795802996, 0.1609302014, 0.2461123019, 0.3379152417, 0.4407098293, 0.5626170039,
       0.7229568362, 1}};
  const int64_t type = node.integer("quant_type");
  if (type != 0 && type != 1) fail("quant_type is {}, but must be 0 for FP4 or 1 for NF4", type);
  return Tensor::from_doubles(DType::F32, {1, 1, 16}, formats[type]);
}

// The first `count` elements of the vector that has each of `x` so many `times`. That of a constant
// is a constant, however much longer.
Value repeat_elements(Builder& b, Value x, int64_t times, int64_t count) {
  const Value column = unsqueeze(b, x, {1});
  const Tensor* known = constant_of(column);
  const Shape shape{x.dim(0), std::min(times, count)};
  const Value all = known != nullptr && times > 1 ? b.constant(folded(Broadcast{shape}, {*known}))
                                                  : b.broadcast(column, shape);
  return b.slice(as_vector(b, all), 0, 0, count);
}

// As [N, K]. The file's blocks run on from one row into the next, so they are cut into shorter ones
// that do not.
Value bnb4_weights(const Node& node, Builder& b) {
  const int64_t rows = size_attribute(node, "N");
  const int64_t depth = size_attribute(node, "K");
  const int64_t stored_block = size_attribute(node, "block_size");
  const int64_t block = std::gcd(depth, stored_block);
  const int64_t blocks = rows * depth / block;
  const Expr bytes(b, as_vector(b, node.input(1)));
  const Value maxima = b.cast(as_vector(b, node.input(2)), DType::F32);
  if (bytes.dtype() != DType::U8) fail("B must be u8, but is {}", name(bytes.dtype()));
  require_shape(b, "B", bytes, {ceil_div(rows * depth, 2)});
  require_shape(b, "absmax", maxima, {ceil_div(rows * depth, stored_block)});

  // The first of two values has the high bits.
  const Value values = split_bytes(shift_left(bytes, 4) | shift_right(bytes, 4), 4);
  const Expr quants =
      Expr(b, b.slice(values, 0, 0, rows * depth)).reshape({rows, depth / block, block});
  const Value scales = repeat_elements(b, maxima, stored_block / block, blocks);
  const Expr levels(b, b.gather(b.constant(bnb4_levels(node)), {2}, {quants.cast(DType::I32)}));
  return (levels * b.reshape(scales, {rows, depth / block, 1})).reshape({rows, depth});
}

Value matmul_bnb4(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  Value weights = bnb4_weights(node, b);
  if (node.flag("transB", true)) weights = transpose_matrices(b, weights);
  return product(x.cast(DType::F32), {b, weights}).cast(x.dtype());
}

}  // namespace

Operators quantized_product_operators() {
  return {
      {"ConvInteger", 10, conv_integer},
      {"MatMulInteger", 10, matmul_integer},
      {"QLinearConv", 10, qlinear_conv},
      {"QLinearMatMul", 10, qlinear_matmul},
  };
}

Operators microsoft_quantized_product_operators() {
  return {
      {"DynamicQuantizeMatMul", 1, dynamic_quantize_matmul},
      {"MatMulBnb4", 1, matmul_bnb4},
      {"MatMulInteger16", 1, matmul_integer},
      {"MatMulIntegerToFloat", 1, matmul_integer_to_float},
      {"MatMulNBits", 1, matmul_n_bits},
      {"QGemm", 1, qgemm},
      {"QLinearConv", 1, microsoft_qlinear_conv},
  };
}

}  // namespace kiln::onnx
