#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/ops/quantized_operands.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"

namespace kiln::onnx {
namespace {

// The tensor of QuantizeLinear or DequantizeLinear, in a shape against which `q` broadcasts.
struct Operands {
  Expr x;
  Quantization q;
};

// Each element of the scale and of the zero point serves `block` positions along `axis`.
Operands in_blocks(const Node& node, const Expr& x, DType quants, int64_t block) {
  if (block < 0 || block > kMaxSize) fail("block_size {} is out of range", block);
  Builder& b = x.builder();
  const int axis = node.axis("axis", 1);
  Shape blocks = x.shape();
  blocks[axis] = ceil_div(x.dim(axis), block);
  // Whole blocks get an axis of their own. Otherwise each position looks up its block.
  const bool are_whole = always(equal(blocks[axis] * block, x.dim(axis)));
  const auto read = [&](size_t index) {
    const Value given = node.input(index);
    require_shape(b, format("\"{}\"", node.input_name(index)), given, blocks);
    if (are_whole) return unsqueeze(b, given, {axis + 1});
    return take(b, given, positions(b, x.dim(axis), 0, 1) / Dim(block), axis);
  };
  const Quantization q{read(1), node.has_input(2) ? read(2) : b.scalar(quants, 0)};
  if (!are_whole) return {x, q};
  Shape split = blocks;
  split.insert(split.begin() + axis + 1, block);
  return {x.reshape(split), q};
}

Operands read_operands(const Node& node, const Expr& x, DType quants) {
  const int64_t block = node.integer("block_size", 0);
  if (block != 0 && node.input(1).rank() > 0) return in_blocks(node, x, quants, block);
  Builder& b = x.builder();
  const int64_t axis = x.rank() == 1 ? 0 : node.integer("axis", 1);
  return {x, {parameter(node, b, 1, x, axis), parameter(node, b, 2, x, axis, quants)}};
}

// The type that an attribute names, where 0 means none.
DType type_or(const Node& node, std::string_view name, DType otherwise) {
  const int64_t code = node.integer(name, 0);
  return code == 0 ? otherwise : to_dtype(code);
}

Value quantize_linear(const Node& node, Builder& b) {
  const DType quants =
      type_or(node, "output_dtype", node.has_input(2) ? node.input(2).dtype() : DType::U8);
  auto [x, q] = read_operands(node, {b, node.input(0)}, quants);
  if (q.zero_point.dtype() != quants) {
    fail("output_dtype is {}, but the zero point is {}", name(quants), name(q.zero_point.dtype()));
  }
  // Like ONNX Runtime, this divides in f32 unless `precision` asks for something else.
  if (const DType precision = type_or(node, "precision", DType::F32); precision != DType::F32) {
    const auto rounded = [&](Value y) { return as_real({b, b.cast(y, precision)}); };
    x = rounded(rounded(x) / rounded(q.scale));
    q.scale = x.like(1);
  }
  return quantize(x, q, node.flag("saturate", true)).reshape(node.input(0).shape());
}

// Constant quantised values whose last block is short, padded to whole blocks. Their scales then
// need no lookup, and a target can keep them as they are.
Value with_whole_blocks(const Node& node, Builder& b) {
  const Value quants = node.input(0);
  const int64_t block = node.integer("block_size", 0);
  if (block <= 0 || node.input(1).rank() == 0 || constant_of(quants) == nullptr) return quants;
  const int axis = node.axis("axis", 1);
  if (block > 2 * quants.dim(axis).constant()) return quants;
  Shape after(quants.rank(), 0);
  after[axis] = floor_mod(-quants.dim(axis), block);
  return b.pad(quants, Shape(quants.rank(), 0), after, b.scalar(quants.dtype(), 0));
}

Value dequantize_linear(const Node& node, Builder& b) {
  const Value quants = with_whole_blocks(node, b);
  const auto [x, q] = read_operands(node, {b, quants}, quants.dtype());
  const DType real = type_or(node, "output_dtype",
                             is_storage_only(q.scale.dtype()) ? DType::F32 : q.scale.dtype());
  const Expr y = dequantize(x, q).cast(real).reshape(quants.shape());
  if (quants == node.input(0)) return y;
  const int axis = node.axis("axis", 1);
  return b.slice(y, axis, 0, node.input(0).dim(axis));
}

Values dynamic_quantize_linear(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const Quantization q = quantization_for(x);
  return {quantize(x, q), q.scale, q.zero_point};
}

}  // namespace

Operators quantize_operators() {
  return {
      {"DequantizeLinear", 10, dequantize_linear},
      {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
      {"QuantizeLinear", 10, quantize_linear},
  };
}

Operators microsoft_quantize_operators() {
  return {
      {"DequantizeLinear", 1, dequantize_linear},
      {"QuantizeLinear", 1, quantize_linear},
  };
}

}  // namespace kiln::onnx
