// Operators that make tensors from shapes, or move elements without looking at them.
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/tflite/quantization.h"
#include "import/tflite/registry.h"
#include "ops/indexing.h"

namespace kiln::tflite {
namespace {

Items identity(const Node& node, Builder&) { return {node.item(0)}; }

// Old files have the shape among the options, and there spell that of a scalar as [0].
Items reshape(const Node& node, Builder& b) {
  if (node.has_input(1) && node.input(1).rank() == 1)
    return node.as_tensorflow(b, "Reshape", node.items());
  const Sizes& sizes = node.integers("new_shape");
  const Value shape = b.from_dims(sizes == Sizes{0} ? Shape() : to_shape(sizes));
  return node.as_tensorflow(b, "Reshape", {node.item(0), shape});
}

// For an operator of TensorFlow that takes as its last input what is an option here.
Items with_axis(const Node& node, Builder& b, std::string_view name) {
  Items inputs = node.items();
  inputs.emplace_back(b.from_dim(node.integer("axis")));
  return node.as_tensorflow(b, name, inputs);
}

Items concatenation(const Node& node, Builder& b) { return with_axis(node, b, "ConcatV2"); }

Items gather(const Node& node, Builder& b) { return with_axis(node, b, "GatherV2"); }

// Only the rows that are looked up are dequantised, each with its own scales.
Value embedding_lookup(const Node& node, Builder& b) {
  const Value ids = node.input_of_rank(0, 1);
  const auto rows_of = [&](Value table) {
    return node.as_tensorflow(b, "Gather", {table, ids})[0].tensor();
  };
  const schema::Tensor& table = node.declared_input(1);
  const Value rows = rows_of(node.input(1));
  if (!table.quantization || node.declared_output(0).type == table.type) return rows;
  Quantization q = quantization_of(b, table);
  for (Value* part : {&q.scale, &q.zero_point}) {
    if (part->rank() > 0 && part->dim(0) != 1) *part = rows_of(*part);
  }
  return dequantize_blocks({b, rows}, q, table.quantization->block_size);
}

Items pad(const Node& node, Builder& b) {
  Items inputs = {node.item(0), node.item(1)};
  if (node.has_input(2)) inputs.emplace_back(as_scalar(b, node.input(2)));
  return node.as_tensorflow(b, "PadV2", inputs);
}

Items strided_slice(const Node& node, Builder& b) {
  Items inputs = node.items();
  if (node.flag("offset")) inputs[2] = b.pointwise(Fn::Add, {node.input(1), node.input(2)});
  return node.as_tensorflow(b, "StridedSlice", inputs);
}

// Each start is clamped, so that the whole update fits.
Value dynamic_update_slice(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Value update = node.input_of_rank(1, x.rank());
  require_shape(b, "the list of starts", node.input(2), {x.rank()});
  if (update.shape() == x.shape()) return update;
  Axes axes;
  Values inputs = {x, update};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (update.dim(axis) == x.dim(axis)) continue;
    const Dim room = x.dim(axis) - update.dim(axis);
    b.require(at_least(room, 0), "the update is larger than the operand on axis {}", {axis});
    const Expr start(b, b.cast(b.slice(node.input(2), 0, axis, 1), DType::I64));
    axes.push_back(axis);
    inputs.push_back(positions(b, update.dim(axis), axis, x.rank()) + clamp(start, 0, room));
  }
  return b.add(Scatter{axes, std::nullopt}, inputs);
}

}  // namespace

Operators movement_operators() {
  using namespace option;
  constexpr Operands kStored = Operands::Stored;
  return {
      {"BATCH_TO_SPACE_ND", TensorFlow{"BatchToSpaceND"}, {}, kStored},
      {"BROADCAST_ARGS", TensorFlow{"BroadcastArgs"}},
      {"BROADCAST_TO", TensorFlow{"BroadcastTo"}, {}, kStored},
      {"CONCATENATION", concatenation, {integer("axis"), activation()}},
      {"DENSIFY", identity, {}, kStored},  // which decoding has done
      {"DEPTH_TO_SPACE", TensorFlow{"DepthToSpace"}, {integer("block_size")}, kStored},
      {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice, {}, kStored},
      {"EMBEDDING_LOOKUP", embedding_lookup, {}, kStored},
      {"EXPAND_DIMS", TensorFlow{"ExpandDims"}, {}, kStored},
      {"FILL", TensorFlow{"Fill"}},
      {"GATHER", gather, {integer("axis"), integer("batch_dims")}, kStored},
      {"GATHER_ND", TensorFlow{"GatherNd"}, {}, kStored},
      {"MATRIX_DIAG", TensorFlow{"MatrixDiag"}},
      {"MATRIX_SET_DIAG", TensorFlow{"MatrixSetDiag"}},
      {"MIRROR_PAD", TensorFlow{"MirrorPad"}, {one_of("mode", {"REFLECT", "SYMMETRIC"})}, kStored},
      {"ONE_HOT", TensorFlow{"OneHot"}, {integer("axis")}},
      {"PACK", TensorFlow{"Pack"}, {{}, integer("axis")}},
      {"PAD", pad},
      {"PADV2", pad},
      {"RANGE", TensorFlow{"Range"}},
      {"RANK", TensorFlow{"Rank"}, {}, kStored},
      {"RESHAPE", reshape, {{"new_shape", Option::Kind::Integers}}, kStored},
      {"RESIZE_BILINEAR",
       TensorFlow{"ResizeBilinear"},
       {{}, {}, flag("align_corners"), flag("half_pixel_centers")}},
      {"RESIZE_NEAREST_NEIGHBOR",
       TensorFlow{"ResizeNearestNeighbor"},
       {flag("align_corners"), flag("half_pixel_centers")},
       kStored},
      {"REVERSE_SEQUENCE",
       TensorFlow{"ReverseSequence"},
       {integer("seq_dim"), integer("batch_dim")},
       kStored},
      {"REVERSE_V2", TensorFlow{"ReverseV2"}, {}, kStored},
      {"SCATTER_ND", TensorFlow{"ScatterNd"}},
      {"SHAPE", TensorFlow{"Shape", "out_type"}, {}, kStored},
      {"SLICE", TensorFlow{"Slice"}, {}, kStored},
      {"SPACE_TO_BATCH_ND", TensorFlow{"SpaceToBatchND"}},
      {"SPACE_TO_DEPTH", TensorFlow{"SpaceToDepth"}, {integer("block_size")}, kStored},
      {"SPARSE_TO_DENSE", TensorFlow{"SparseToDense"}, {flag("validate_indices")}},
      {"SPLIT", TensorFlow{"Split"}, {integer("num_split")}, kStored},
      {"SPLIT_V", TensorFlow{"SplitV"}, {integer("num_split")}, kStored},
      {"SQUEEZE", TensorFlow{"Squeeze"}, {{"squeeze_dims", Option::Kind::Integers}}, kStored},
      {"STRIDED_SLICE",
       strided_slice,
       {integer("begin_mask"), integer("end_mask"), integer("ellipsis_mask"),
        integer("new_axis_mask"), integer("shrink_axis_mask"), flag("offset")},
       kStored},
      {"TILE", TensorFlow{"Tile"}, {}, kStored},
      {"TRANSPOSE", TensorFlow{"Transpose"}, {}, kStored},
      {"UNPACK", TensorFlow{"Unpack"}, {integer("num"), integer("axis")}, kStored},
      {"ZEROS_LIKE", TensorFlow{"ZerosLike"}},
  };
}

}  // namespace kiln::tflite
