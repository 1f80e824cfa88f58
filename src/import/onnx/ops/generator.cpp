#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Tensor constant_value(const Node& node) {
  if (node.has("value_float"))
    return Tensor::from_doubles(DType::F32, {}, {node.real("value_float")});
  if (node.has("value_int"))
    return Tensor::from_integers(DType::I64, {}, {node.integer("value_int")});
  if (node.has("value_floats")) {
    const std::vector<double> values = node.reals("value_floats");
    return Tensor::from_doubles(DType::F32, {std::ssize(values)}, values);
  }
  if (node.has("value_ints")) {
    const Sizes values = node.integers("value_ints");
    return Tensor::from_integers(DType::I64, {std::ssize(values)}, values);
  }
  if (node.has("value_string") || node.has("value_strings")) fail("strings are not supported");
  return node.tensor(node.has("sparse_value") ? "sparse_value" : "value");
}

Value constant(const Node& node, Builder& b) { return b.constant(constant_value(node)); }

Value constant_of_shape(const Node& node, Builder& b) {
  const Shape shape = node.dims(b, "shape", 0);
  if (!node.has("value")) return fill(b, b.scalar(DType::F32, 0), shape);
  const Tensor& value = node.tensor("value");
  if (value.count() != 1)
    fail("attribute \"value\" has {} elements, but must have 1", value.count());
  return fill(b, b.constant(value.reshaped({})), shape);
}

// The attribute `shape`, or else the input's shape or its elements, followed by `extra_shape`.
Shape fill_shape(const Node& node, Builder& b) {
  if (!node.has_input(0)) {
    if (node.flag("input_as_shape")) fail("\"input_as_shape\" is set, but there is no input");
    if (node.has("extra_shape")) fail("\"extra_shape\" extends the input's, but there is no input");
    return to_shape(node.integers("shape"));
  }
  if (node.has("shape")) fail("the shape is given twice, by an input and by \"shape\"; drop one");
  Shape shape = node.flag("input_as_shape") ? node.dims(b, "shape", 0) : node.input(0).shape();
  for (const int64_t size : node.integers("extra_shape", Sizes())) shape.emplace_back(size);
  return shape;
}

// Experimental in opsets 1 to 8, though some exporters went on writing it.
Value constant_fill(const Node& node, Builder& b) {
  const DType dtype = node.has("dtype") ? to_dtype(node.integer("dtype")) : DType::F32;
  const Shape shape = fill_shape(node, b);
  return fill(b, b.scalar(dtype, node.real("value", 0)), shape);
}

Value range(const Node& node, Builder& b) {
  const Value start = as_scalar(b, node.input(0));
  const Value limit = as_scalar(b, node.input(1));
  return kiln::range(b, start, limit, as_scalar(b, node.input(2)));
}

}  // namespace

Operators generator_operators() {
  return {
      {"Constant", 1, constant},
      {"ConstantFill", 1, constant_fill},
      {"ConstantOfShape", 9, constant_of_shape},
      {"Range", 11, range},
  };
}

}  // namespace kiln::onnx
