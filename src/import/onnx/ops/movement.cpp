#include <algorithm>

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value transpose(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Axes axes = all_axes(x.rank());
  const Sizes order = node.integers("perm", Sizes(axes.rbegin(), axes.rend()));
  if (order.size() != axes.size()) fail("perm {} does not fit rank {}", to_string(order), x.rank());
  return b.transpose(x, resolve_axes(order, x.rank()));
}

Value expand(const Node& node, Builder& b) {
  return kiln::expand(b, node.input(0), node.dims(b, "shape", 1));
}

// In opset 1, sizes and axes given as inputs have the data's float type.
Value as_integers(Builder& b, Value x) { return b.cast(x, DType::I64); }

Value tile_one_axis(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int64_t axis = b.known(only_element_of(b, as_integers(b, node.input(2))));
  Shape repeats(x.rank(), 1);
  repeats[resolve_axis(axis, x.rank())] = only_element_of(b, as_integers(b, node.input(1)));
  return kiln::tile(b, x, repeats);
}

Value tile(const Node& node, Builder& b) {
  return kiln::tile(b, node.input(0), node.dims(b, "repeats", 1));
}

Value concat(const Node& node, Builder& b) {
  return b.concat(node.inputs(), node.opset() < 4 ? node.axis("axis", 1) : node.axis("axis"));
}

// From opset 18 the parts need not be equal: the last takes what is left.
Shape even_parts(const Node& node, Builder& b, int axis) {
  const Dim total = node.input(0).dim(axis);
  const auto count = static_cast<int64_t>(node.output_count());
  if (const int64_t stated = node.integer("num_outputs", count); stated != count) {
    fail("num_outputs is {}, but the node has {} outputs", stated, count);
  }
  const Dim part = ceil_div(total, count);
  Shape sizes(count, part);
  const std::string subject = format("axis {} of \"{}\" has {{}}", axis, node.input_name(0));
  if (node.opset() < 18) {
    b.require(equal(part * count, total), subject + ", which does not divide into {} equal parts",
              {total, count});
    return sizes;
  }
  sizes.back() = total - part * (count - 1);
  b.require(at_least(sizes.back(), 0), subject + ", too few for {} parts of {} and a smaller one",
            {total, count - 1, part});
  return sizes;
}

Shape given_parts(const Node& node, Builder& b) {
  if (node.opset() == 1 && node.has_input(1)) return elements_of(b, as_integers(b, node.input(1)));
  return node.has("split", 1) ? node.dims(b, "split", 1) : Shape();
}

Values split(const Node& node, Builder& b) {
  const int axis = node.axis("axis", 0);
  const Shape sizes = given_parts(node, b);
  if (sizes.empty()) return kiln::split(b, node.input(0), axis, even_parts(node, b, axis));
  if (node.has("num_outputs")) fail("it has both sizes and num_outputs; drop one");
  if (sizes.size() != node.output_count()) {
    fail("there are {} sizes, but the node has {} outputs", sizes.size(), node.output_count());
  }
  return kiln::split(b, node.input(0), axis, sizes);
}

// The listed axes, or else the first `count`.
Axes listed_axes(const Node& node, Builder& b, size_t index, size_t count) {
  const Axes first = all_axes(static_cast<int>(count));
  return resolve_axes(node.known(b, "axes", index, Sizes(first.begin(), first.end())),
                      node.input(0).rank());
}

Value slice(const Node& node, Builder& b) {
  Value x = node.input(0);
  const Shape starts = node.dims(b, "starts", 1);
  const Shape ends = node.dims(b, "ends", 2);
  const Axes axes = listed_axes(node, b, 3, starts.size());
  const Sizes steps = node.known(b, "steps", 4, Sizes(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("there are {} starts, {} ends, {} axes and {} steps, but their numbers must agree",
         starts.size(), ends.size(), axes.size(), steps.size());
  }
  for (size_t i = 0; i < axes.size(); ++i)
    x = slice_between(b, x, axes[i], starts[i], ends[i], steps[i], EarlyStart::MovesToFirst);
  return x;
}

Value pad(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Shape amounts = node.dims(b, node.has("paddings") ? "paddings" : "pads", 1);
  const Axes axes = listed_axes(node, b, 3, x.rank());
  if (amounts.size() != 2 * axes.size()) {
    fail("there are {} pads, but {} axes need {}", amounts.size(), axes.size(), 2 * axes.size());
  }
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[axes.size() + i];
  }
  const auto border = node.choice<Border>("mode", {{"constant", Border::Constant},
                                                   {"reflect", Border::Reflect},
                                                   {"edge", Border::Edge},
                                                   {"wrap", Border::Wrap}});
  const Value value = node.has_input(2) && border == Border::Constant
                          ? as_scalar(b, node.input(2))
                          : b.scalar(x.dtype(), node.real("value", 0));
  return pad_or_crop(b, x, before, after, border, value);
}

}  // namespace

Operators movement_operators() {
  return {
      {"Concat", 1, concat},        //
      {"Expand", 8, expand},        //
      {"Pad", 1, pad},              //
      {"Slice", 1, slice},          //
      {"Split", 1, split},          //
      {"Tile", 1, tile_one_axis},   //
      {"Tile", 6, tile},            //
      {"Transpose", 1, transpose},  //
  };
}

}  // namespace kiln::onnx
