#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "ir/deferred.h"
#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/view.h"
#include "ops/weight_only_matmul.h"
#include "passes/quantized/quantized.h"
#include "passes/rewrite.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

// With shorter blocks, the scales would take more memory than the quantised values.
constexpr int64_t kShortestBlock = 8;

// Where the elements of `value` are, if it is a view of a value for which `origin` knows that.
std::optional<View> traced(Value value, const std::function<std::optional<View>(Value)>& origin) {
  std::vector<const Node*> path;
  std::optional<View> view;
  while (!(view = origin(value))) {
    if (value.node() == nullptr || value.node()->inputs().size() != 1) return std::nullopt;
    path.push_back(value.node());
    value = value.node()->input(0);
  }
  for (; view && !path.empty(); path.pop_back()) view = as_view(*path.back(), *view);
  return view && view->is_constant() ? view : std::nullopt;
}

std::optional<View> in_constant(Value value) {
  const Tensor* tensor = constant_of(value);
  return tensor != nullptr ? std::optional(constant_view(*tensor)) : std::nullopt;
}

// A constant view of rank 2.
template <class T>
class Matrix {
 public:
  explicit Matrix(const View& view)
      : first_(view.buffer->contents.data<T>() + view.offset.constant()),
        down_(view.strides[0].constant()),
        across_(view.strides[1].constant()) {}

  T operator()(int64_t row, int64_t column) const { return first_[row * down_ + column * across_]; }

 private:
  const T* first_;
  int64_t down_;
  int64_t across_;
};

// A matrix whose elements are `element(matrix, row, column)` for the matrix in `view`. It goes a
// few rows at a time, so that reading a transposed matrix stays in the cache.
template <class T, class Element>
Tensor rearranged(const std::string& how, const View& view, int64_t rows, const Element& element) {
  constexpr int64_t kStrip = 64;
  const int64_t columns = view.shape[1].constant();
  const auto write = [=](const Part& /*all*/, Tensor& table) {
    const View in_memory = read_all(view);
    const Matrix<T> matrix(in_memory);
    T* const out = table.mutable_data<T>();
    for (int64_t top = 0; top < rows; top += kStrip) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = top; row < std::min(top + kStrip, rows); ++row) {
          out[row * columns + column] = element(matrix, row, column);
        }
      }
    }
  };
  return deferred(std::is_same_v<T, float> ? DType::F32 : DType::U8, {rows, columns},
                  {how + " of " + spell_layout(view), {flat_contents(view)}, write});
}

// Flipping the sign bit of a weight and of its zero point makes both unsigned, and keeps their
// difference.
uint8_t sign_bit(DType dtype) { return static_cast<uint8_t>(-lowest_integer(dtype)); }

// The type does not tell: MatMulNBits gives its 4-bit values as u8.
bool fits_four_bits(const Tensor& quants) {
  return holds_throughout("fits four bits", quants, [](const Tensor& piece) {
    const auto* first = piece.data<uint8_t>();
    const int used = std::accumulate(first, first + piece.count(), 0, std::bit_or());
    return (used | sign_bit(piece.dtype())) < 16;
  });
}

// A Dequantize, or `levels[quants] * scales`, which has no zero points.
struct Decoding {
  Value quants;
  Value scales;
  Value zero_points;
  std::vector<float> levels;
};

std::optional<Decoding> decoding_of(Value weights) {
  constexpr int64_t kLevels = 16;
  const Node* node = weights.node();
  if (node == nullptr) return std::nullopt;
  if (node->as<Dequantize>()) return Decoding{node->input(0), node->input(1), node->input(2)};
  const auto product = rules::with_constant(*node, Fn::Mul);
  const auto* gather = product ? product->operand.made_by<Gather>() : nullptr;
  if (gather == nullptr || gather->axes.size() != 1 || weights.dtype() != DType::F32)
    return std::nullopt;
  const Tensor* levels = constant_of(product->operand.node()->input(0));
  const Value indices = product->operand.node()->input(1);
  if (levels == nullptr || levels->count() != kLevels ||
      levels->sizes()[gather->axes[0]] != kLevels || !indices.made_by<Cast>())
    return std::nullopt;
  const Value quants = indices.node()->input(0);
  if (quants.dtype() != DType::U8 || !constant_of(quants) || !fits_four_bits(*constant_of(quants)))
    return std::nullopt;
  const auto* first = levels->data<float>();
  return Decoding{quants, product->constant, {}, {first, first + kLevels}};
}

// The right operand of a product, as the constants that it is dequantised from.
struct Weights {
  View quants;       // [depth, columns]
  View scales;       // [blocks, columns]
  View zero_points;  // likewise
  int64_t block;
  std::vector<float> levels;
};

// A scale or a zero point as [blocks, columns], if it is the same all along each block. It
// broadcasts to `stored`, the shape in which the quantised values are decoded.
std::optional<View> by_block(const std::optional<View>& given, const Shape& stored,
                             const View& quants, int64_t block) {
  if (!given) return std::nullopt;
  const Dim& columns = quants.shape[1];
  const Dim blocks = floor_div(quants.buffer->contents.count(), columns * block);
  const bool is_transposed = quants.strides[0] == 1;
  std::optional<View> view =
      reshaped(broadcast(*given, stored),
               is_transposed ? Shape{columns, blocks, block} : Shape{blocks, block, columns});
  if (view && is_transposed) view = transposed(*view, {1, 2, 0});
  if (!view || view->strides[1] != 0) return std::nullopt;
  return reshaped(sliced(*view, 1, 0, 1), {blocks, columns});
}

// Whether the matrix is all of its buffer, by rows or by columns, but for some last rows.
bool is_plain(const View& matrix, int64_t stored_depth) {
  const Dim& columns = matrix.shape[1];
  return matrix.offset == 0 && columns * stored_depth == matrix.buffer->contents.count() &&
         (matrix.strides == Shape{1, columns == 1 ? 0 : stored_depth} ||
          matrix.strides == Shape{columns, 1});
}

std::optional<Weights> find_weights(Value right) {
  std::optional<Decoding> decoding;
  std::optional<View> quants = traced(right, [&](Value value) -> std::optional<View> {
    decoding = decoding_of(value);
    return decoding && decoding->quants.shape() == value.shape() ? in_constant(decoding->quants)
                                                                 : std::nullopt;
  });
  if (!quants || !is_integer(quants->dtype()) || size_of(quants->dtype()) != 1) return std::nullopt;
  const Shape matrix(right.shape().end() - 2, right.shape().end());
  if (element_count(matrix) == 0 || element_count(matrix) != element_count(right.shape())) {
    return std::nullopt;
  }
  quants = reshaped(*quants, matrix);
  if (!quants) return std::nullopt;
  const int64_t stored_depth = quants->buffer->contents.count() / matrix[1].constant();
  if (!is_plain(*quants, stored_depth)) return std::nullopt;

  const Shape& stored = decoding->quants.shape();
  const std::optional<View> all_scales = traced(decoding->scales, in_constant);
  const std::optional<View> all_zero_points =
      decoding->zero_points
          ? traced(decoding->zero_points, in_constant)
          : constant_view(Tensor::from_integers(DType::U8, Sizes(stored.size(), 1), {0}));
  // A block is a whole column, or else has an axis of its own.
  Sizes blocks = to_sizes(stored);
  blocks.insert(blocks.begin(), stored_depth);
  for (const int64_t block : blocks) {
    if (block < kShortestBlock || stored_depth % block != 0) continue;
    const std::optional<View> scales = by_block(all_scales, stored, *quants, block);
    const std::optional<View> zero_points = by_block(all_zero_points, stored, *quants, block);
    if (scales && zero_points)
      return Weights{*quants, *scales, *zero_points, block, decoding->levels};
  }
  return std::nullopt;
}

Tensor pack_quants(const WeightOnlyMatMul& op, const View& view) {
  const auto element = [op, sign = sign_bit(view.dtype())](auto& quants, int64_t row,
                                                           int64_t column) {
    if (op.bits == 8) return quants(row, column) ^ sign;
    const int64_t second = std::min(2 * row + 1, op.depth - 1);
    return (quants(2 * row, column) ^ sign) | (quants(second, column) ^ sign) << 4;
  };
  return rearranged<uint8_t>(format("{}-bit weights", op.bits), view, op.bytes_for(op.depth),
                             element);
}

Tensor pack_scales(const WeightOnlyMatMul& op, const View& view) {
  return rearranged<float>(
      "scales", view, op.blocks(),
      [](auto& scales, int64_t row, int64_t column) { return scales(row, column); });
}

Tensor pack_zero_points(const WeightOnlyMatMul& op, const View& view) {
  const auto element = [sign = sign_bit(view.dtype())](auto& zero_points, int64_t row,
                                                       int64_t column) {
    return zero_points(row, column) ^ sign;
  };
  Tensor table = rearranged<uint8_t>("zero points", view, op.blocks(), element);
  const std::optional<Tensor> only = uniform_element(table);
  return only ? only->reshaped({1, 1}) : table;
}

Value as_weight_only(Node& node, Builder& b, int64_t block_multiple) {
  if (node.as<MatMul>() == nullptr) return {};
  const std::optional<Weights> weights = find_weights(node.input(1));
  if (!weights) return {};
  const auto& [quants, scales, zero_points, block, levels] = *weights;
  WeightOnlyMatMul op{8, block, quants.shape[0].constant(), levels};
  if (block % block_multiple != 0 && op.blocks() > 1) return {};
  if ((block % 2 == 0 || op.blocks() == 1) && fits_four_bits(quants.buffer->contents)) op.bits = 4;
  if (!levels.empty() && op.bits != 4) return {};
  return b.add(
      op, {node.input(0), b.constant(pack_quants(op, quants)), b.constant(pack_scales(op, scales)),
           b.constant(pack_zero_points(op, zero_points))});
}

}  // namespace

void keep_weights_quantized(Graph& graph, int64_t block_multiple) {
  apply_rules(graph,
              {[=](Node& node, Builder& b) { return as_weight_only(node, b, block_multiple); }});
}

}  // namespace kiln
