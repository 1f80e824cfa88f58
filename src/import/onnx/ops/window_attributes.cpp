#include "import/onnx/ops/window_attributes.h"

#include "compose/shapes.h"
#include "compose/windows.h"

namespace kiln::onnx {
namespace {

// Keeps a window's extent far from overflow.
constexpr int64_t kLargestWindowNumber = int64_t{1} << 31;

Sizes checked(std::string_view name, Sizes numbers, int count, int64_t least) {
  if (std::ssize(numbers) != count)
    fail("{} {} must have {} entries", name, to_string(numbers), count);
  for (const int64_t number : numbers) {
    if (number < least || number > kLargestWindowNumber) {
      fail("{} {} must lie between {} and 2^31", name, to_string(numbers), least);
    }
  }
  return numbers;
}

}  // namespace

AutoPad auto_pad(const Node& node) {
  if (node.text("auto_pad", "").empty()) return AutoPad::NotSet;
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::NotSet},
                                           {"SAME_UPPER", AutoPad::SameUpper},
                                           {"SAME_LOWER", AutoPad::SameLower},
                                           {"VALID", AutoPad::Valid}});
}

int spatial_rank(const Node& node) {
  const Value x = node.input(0);
  if (x.rank() < 3) {
    fail("\"{}\" has shape {}, but needs batch, channel and spatial axes", node.input_name(0),
         to_string(x.shape()));
  }
  return x.rank() - 2;
}

Axes spatial_axes(const Node& node) { return axis_range(2, 2 + spatial_rank(node)); }

Sizes window_numbers(const Node& node, std::string_view name, int count, int64_t least) {
  return checked(name, node.integers(name, Sizes(count, least)), count, least);
}

Window stated_window(const Node& node, Sizes size, int rank) {
  const Shape pads = auto_pad(node) == AutoPad::NotSet
                         ? to_shape(window_numbers(node, "pads", 2 * rank, 0))
                         : Shape(size_t{2} * rank, 0);
  return {checked("kernel_shape", std::move(size), rank, 1),
          window_numbers(node, "strides", rank, 1), window_numbers(node, "dilations", rank, 1),
          Shape(pads.begin(), pads.begin() + rank), Shape(pads.begin() + rank, pads.end())};
}

Window read_window(const Node& node, Sizes size, const Shape& input) {
  Window window = stated_window(node, std::move(size), spatial_rank(node));
  const AutoPad mode = auto_pad(node);
  if (mode == AutoPad::NotSet || mode == AutoPad::Valid) return window;
  return padded_to_same(window, input,
                        mode == AutoPad::SameUpper ? OddPadding::After : OddPadding::Before);
}

Sizes kernel_shape(const Node& node, Builder& b, Value weights) {
  const Value x = node.input(0);
  if (weights.rank() != x.rank()) {
    fail("weights of shape {} do not fit an input of shape {}", to_string(weights.shape()),
         to_string(x.shape()));
  }
  Sizes size;
  for (int axis = 2; axis < weights.rank(); ++axis) size.push_back(b.known(weights.dim(axis)));
  if (const Sizes stated = node.integers("kernel_shape", size); stated != size) {
    fail("kernel_shape is {}, but the weights have {}", to_string(stated), to_string(size));
  }
  return size;
}

int64_t group_count(const Node& node, std::string_view name, std::optional<int64_t> otherwise) {
  const int64_t groups = node.integer(name, otherwise);
  if (groups < 1) fail("{} is {}, but must be positive", name, groups);
  return groups;
}

}  // namespace kiln::onnx
