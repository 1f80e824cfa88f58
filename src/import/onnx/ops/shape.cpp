#include <algorithm>

#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Value shape(const Node& node, Builder& b) {
  const Shape& sizes = node.input(0).shape();
  const int64_t rank = std::ssize(sizes);
  const auto bound = [&](int64_t axis) {
    return sizes.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto start = bound(node.integer("start", 0));
  return b.from_dims(Shape(start, std::max(start, bound(node.integer("end", rank)))));
}

Value size(const Node& node, Builder& b) {
  return b.from_dim(element_count(node.input(0).shape()));
}

// A 0 copies the input's size, unless `allowzero` is set.
Value reshape(const Node& node, Builder& b) {
  const Value x = node.input(0);
  Shape sizes = node.dims(b, "shape", 1);
  if (!node.flag("allowzero")) {
    for (int i = 0; i < std::min<int64_t>(x.rank(), std::ssize(sizes)); ++i) {
      sizes[i] = choose(b, equal(sizes[i], 0), false, x.dim(i), sizes[i]);
    }
  }
  return reshape_inferring(b, x, sizes);
}

// The cut may also lie after the last axis.
Value flatten(const Node& node, Builder& b) {
  const Value x = node.input(0);
  return kiln::flatten(b, x, node.integer("axis", 1) == x.rank() ? x.rank() : node.axis("axis", 1));
}

Items squeeze(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Axes axes = resolve_axes(node.known(b, "axes", 1, Sizes()), x.rank());
  return {axes.empty() ? Item(squeeze_all(b, x, node.freedom())) : kiln::squeeze(b, x, axes)};
}

Value unsqueeze(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Sizes axes = node.known(b, "axes", 1);
  return kiln::unsqueeze(b, x, resolve_axes(axes, x.rank() + static_cast<int>(axes.size())));
}

}  // namespace

Operators shape_operators() {
  return {
      {"Flatten", 1, flatten},      //
      {"Reshape", 1, reshape},      //
      {"Shape", 1, shape},          //
      {"Size", 1, size},            //
      {"Squeeze", 1, squeeze},      //
      {"Unsqueeze", 1, unsqueeze},  //
  };
}

}  // namespace kiln::onnx
