// The operators of com.microsoft.nchwc, on values that are plain [N, C, H, W]: see nchwc/layout.h.
#include "compose/blocks.h"
#include "compose/resize.h"
#include "compose/shapes.h"
#include "import/onnx/nchwc/layout.h"
#include "import/onnx/ops/delegate.h"
#include "import/onnx/ops/window_attributes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value image(const Node& node, size_t index = 0) {
  const Value x = node.input(index);
  if (x.rank() != 4)
    fail("\"{}\" must have 4 axes, but has shape {}", node.input_name(index), to_string(x.shape()));
  return x;
}

int64_t block_size(const Node& node) {
  const int64_t block = node.integer(kNchwcBlockSize);
  if (block != 8 && block != 16) fail("blocks of {} channels are not supported", block);
  return block;
}

Value reorder_input(const Node& node, Builder& b) {
  const Value x = node.flag("channels_last") ? to_channels_first(b, image(node)) : image(node);
  const Dim padding = floor_mod(-x.dim(1), block_size(node));
  return b.pad(x, Shape(4, 0), {0, padding, 0, 0}, b.scalar(x.dtype(), 0));
}

Value reorder_output(const Node& node, Builder& b) {
  const Value y = b.slice(image(node), 1, 0, node.integer("channels"));
  return node.flag("channels_last") ? to_channels_last(b, y) : y;
}

// They are stored as [O / block, I / block, H, W, block of I, block of O], or without blocks of I
// if there are too few for one.
Value plain_filters(const Node& node, Builder& b) {
  const Value stored = image(node, 1);
  const int64_t block = block_size(node);
  const int64_t inner = b.known(stored.dim(1)) < block ? 1 : block;
  const Shape blocked{floor_div(stored.dim(0), block), floor_div(stored.dim(1), inner),
                      stored.dim(2) * stored.dim(3), inner, block};
  return b.reshape(b.transpose(b.reshape(stored, blocked), {0, 4, 1, 3, 2}), stored.shape());
}

Items conv(const Node& node, Builder& b) {
  const Values inputs{image(node), plain_filters(node, b), optional_input(node, 2),
                      optional_input(node, 3)};
  return import_as("FusedConv", node.with_inputs(inputs), b, "com.microsoft");
}

Items average_pool(const Node& node, Builder& b) {
  return import_as("AveragePool", node.with_inputs({image(node)}), b);
}
Items max_pool(const Node& node, Builder& b) {
  return import_as("MaxPool", node.with_inputs({image(node)}), b);
}
Items global_average_pool(const Node& node, Builder& b) {
  return import_as("GlobalAveragePool", node.with_inputs({image(node)}), b);
}
Items global_max_pool(const Node& node, Builder& b) {
  return import_as("GlobalMaxPool", node.with_inputs({image(node)}), b);
}

Value upsample(const Node& node, Builder& b) {
  const Value x = image(node);
  const Sizes scales = window_numbers(node, "scales", 4, 1);
  if (scales[0] != 1 || scales[1] != 1) fail("scales {} must start with 1, 1", to_string(scales));
  const Resampling how{
      .filter =
          node.choice<Filter>("mode", {{"nearest", Filter::Nearest}, {"linear", Filter::Linear}}),
      .coordinates = node.choice<Coordinates>("coordinate_transformation_mode",
                                              {{"asymmetric", Coordinates::Asymmetric},
                                               {"align_corners", Coordinates::AlignCorners},
                                               {"half_pixel", Coordinates::HalfPixel}}),
      .rounding = Rounding::Down,
      .has_exact_scales = true};
  if (how.filter == Filter::Nearest && how.coordinates != Coordinates::Asymmetric)
    fail(R"(mode "nearest" needs "asymmetric" coordinates)");
  const auto scaled = [&](int axis) {
    return ResizedAxis{axis, x.dim(axis) * scales[axis], {scales[axis], 1}};
  };
  return resize(b, x, {scaled(2), scaled(3)}, how);
}

}  // namespace

Operators nchwc_operators() {
  return {
      {"AveragePool", 1, average_pool},
      {"Conv", 1, conv},
      {"GlobalAveragePool", 1, global_average_pool},
      {"GlobalMaxPool", 1, global_max_pool},
      {"MaxPool", 1, max_pool},
      {"ReorderInput", 1, reorder_input},
      {"ReorderOutput", 1, reorder_output},
      {"Upsample", 1, upsample},
  };
}

}  // namespace kiln::onnx
