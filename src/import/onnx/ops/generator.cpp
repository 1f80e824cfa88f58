#include "base/elements.h"
#include "compose/indexing.h"
#include "compose/random.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

std::optional<Tensor> constant_value(const Node& node) {
  if (node.has("value_float"))
    return Tensor::from_doubles(DType::F32, {}, {node.real("value_float")});
  if (node.has("value_int"))
    return Tensor::from_integers(DType::I64, {}, {node.integer("value_int")});
  if (node.has("value_floats")) return float_vector(node.reals("value_floats"));
  if (node.has("value_ints")) return integer_vector(node.integers("value_ints"));
  return node.has("sparse_value") ? std::optional(node.tensor("sparse_value")) : std::nullopt;
}

Items constant(const Node& node, Builder& b) {
  if (node.has("value_strings"))
    return {constant_strings(b, string_list(node.texts("value_strings")))};
  if (node.has("value_string")) {
    const Strings list = constant_strings(b, string_list({node.text("value_string")}));
    return {list.with_spans(as_scalar(b, list.spans))};
  }
  const std::optional<Tensor> numbers = constant_value(node);
  return {numbers ? b.constant(*numbers) : constant_item(b, node.stored("value"))};
}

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

DType dtype_or(const Node& node, DType otherwise) {
  return node.has("dtype") ? to_dtype(node.integer("dtype")) : otherwise;
}

// Experimental in opsets 1 to 8, though some exporters went on writing it.
Value constant_fill(const Node& node, Builder& b) {
  const DType dtype = dtype_or(node, DType::F32);
  const Shape shape = fill_shape(node, b);
  return fill(b, b.scalar(dtype, node.real("value", 0)), shape);
}

Value range(const Node& node, Builder& b) {
  const Value start = as_scalar(b, node.input(0));
  const Value limit = as_scalar(b, node.input(1));
  return kiln::range(b, start, limit, as_scalar(b, node.input(2)));
}

std::optional<Seed> seed_of(const Node& node) {
  if (!node.has("seed")) return std::nullopt;
  return Seed{elements::saturate<int64_t>(node.real("seed")), node.random_stream()};
}

// The "Like" operators take their shape, and by default their element type, from an input.
Expr random_for(const Node& node, Builder& b, Distribution distribution) {
  Type type =
      node.has_input(0) ? node.input(0).type() : Type{DType::F32, to_shape(node.integers("shape"))};
  type.dtype = dtype_or(node, type.dtype);
  return draw(b, distribution, type, seed_of(node));
}

Value random_normal(const Node& node, Builder& b) {
  const Expr x = random_for(node, b, Distribution::Normal);
  return (widened(x) * node.real("scale", 1) + node.real("mean", 0)).cast(x.dtype());
}

Value random_uniform(const Node& node, Builder& b) {
  const Expr x = random_for(node, b, Distribution::Uniform);
  const double low = node.real("low", 0);
  return (widened(x) * (node.real("high", 1) - low) + low).cast(x.dtype());
}

// True for each element of `shape` with the probability `p`.
Expr by_chance(Builder& b, Value p, const Shape& shape, const std::optional<Seed>& seed) {
  return draw(b, Distribution::Uniform, {DType::F64, shape}, seed) < b.cast(p, DType::F64);
}

Value bernoulli(const Node& node, Builder& b) {
  const Value p = node.input(0);
  return by_chance(b, p, p.shape(), seed_of(node)).cast(dtype_or(node, p.dtype()));
}

Value multinomial(const Node& node, Builder& b) {
  return draw_classes({b, node.input(0)}, node.integer("sample_size", 1), seed_of(node))
      .cast(dtype_or(node, DType::I32));
}

Values training_dropout(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Expr ratio(b, node.has_input(1) ? as_scalar(b, node.input(1)) : b.scalar(DType::F32, 0.5));
  b.require(equal(only_element_of(b, (ratio >= 0) & (ratio < 1)), 1),
            "the ratio must be at least 0 and less than 1");
  std::optional<Seed> seed;
  if (node.has("seed")) seed = {node.integer("seed"), node.random_stream()};
  const Expr kept = !by_chance(b, ratio, x.shape(), seed);
  const Expr wide = as_real({b, x});
  const Expr scale = 1 / (1 - ratio.cast(wide.dtype()));
  return {(wide * kept.cast(wide.dtype()) * scale).cast(x.dtype()), kept};
}

Values dropout(const Node& node, Builder& b) {
  if (node.has_input(2) && b.known(as_scalar(b, node.input(2))).doubles().front() != 0) {
    return training_dropout(node, b);
  }
  const Value x = node.input(0);
  if (!node.has_output(1)) return {x};
  return {x, fill(b, b.scalar(node.opset() >= 10 ? DType::Bool : x.dtype(), 1), x.shape())};
}

}  // namespace

Operators generator_operators() {
  return {
      {"Bernoulli", 15, bernoulli},
      {"Constant", 1, constant},
      {"ConstantFill", 1, constant_fill},
      {"ConstantOfShape", 9, constant_of_shape},
      {"Dropout", 1, dropout},
      {"Multinomial", 7, multinomial},
      {"RandomNormal", 1, random_normal},
      {"RandomNormalLike", 1, random_normal},
      {"RandomUniform", 1, random_uniform},
      {"RandomUniformLike", 1, random_uniform},
      {"Range", 11, range},
  };
}

}  // namespace kiln::onnx
