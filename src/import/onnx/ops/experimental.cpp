// Operators that ONNX dropped with opset 10 or never had, and that ONNX Runtime still runs.
#include <algorithm>

#include "compose/math.h"
#include "import/onnx/ops/delegate.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

template <Expr (*formula)(const Node&, const Expr&)>
Value on_reals(const Node& node, Builder& b) {
  return formula(node, as_real({b, node.input(0)})).cast(node.input(0).dtype());
}

Expr affine(const Node& node, const Expr& x) {
  return x * node.real("alpha", 1) + node.real("beta", 0);
}

Expr parametric_softplus(const Node& node, const Expr& x) {
  return softplus(x * node.real("beta")) * node.real("alpha");
}

Expr scale(const Node& node, const Expr& x) { return x * node.real("scale", 1); }

Expr scaled_tanh(const Node& node, const Expr& x) {
  return tanh(x * node.real("beta")) * node.real("alpha");
}

void check_images(Value x) {
  if (x.rank() != 4) fail("the input must be [N, C, H, W], but is {}", to_string(x.shape()));
}

Expr image_scaler(const Node& node, const Expr& x) {
  check_images(x);
  const std::vector<double> bias = node.has("bias") ? node.reals("bias") : std::vector<double>();
  if (bias.empty()) return scale(node, x);
  Builder& b = x.builder();
  const int64_t count = std::ssize(bias);
  b.require(equal(x.dim(1), count), "there are {} biases for {} channels", {count, x.dim(1)});
  return scale(node, x) + b.constant(Tensor::from_doubles(x.dtype(), {count, 1, 1}, bias));
}

// The borders are left, top, right and bottom. `scale`, a height and a width, overrules the last
// two.
Value crop(const Node& node, Builder& b) {
  Value x = node.input(0);
  check_images(x);
  const Sizes border = node.integers("border");
  const Sizes kept = node.integers("scale", Sizes());
  const auto are_sizes = [](const Sizes& sizes, size_t count) {
    return sizes.size() == count &&
           std::ranges::all_of(sizes, [](int64_t size) { return size >= 0 && size <= kMaxSize; });
  };
  if (!are_sizes(border, 4)) fail("border {} must be 4 sizes", to_string(border));
  if (!kept.empty() && !are_sizes(kept, 2)) fail("scale {} must be 2 sizes", to_string(kept));
  for (const int axis : {2, 3}) {
    const int64_t start = border[3 - axis];
    const Dim size = kept.empty() ? x.dim(axis) - start - border[5 - axis] : kept[axis - 2];
    x = b.slice(x, axis, start, size);
  }
  return x;
}

Items dynamic_slice(const Node& node, Builder& b) { return import_as("Slice", node, b); }

// Files that ONNX Runtime optimised for a GPU move values to and from it.
Value unchanged(const Node& node, Builder& /*b*/) { return node.input(0); }

}  // namespace

Operators experimental_operators() {
  return {
      {"Affine", 1, on_reals<affine>},
      {"Crop", 1, crop},
      {"DynamicSlice", 1, dynamic_slice},
      {"ImageScaler", 1, on_reals<image_scaler>},
      {"MemcpyFromHost", 1, unchanged},
      {"MemcpyToHost", 1, unchanged},
      {"ParametricSoftplus", 1, on_reals<parametric_softplus>},
      {"Scale", 1, on_reals<scale>},
      {"ScaledTanh", 1, on_reals<scaled_tanh>},
  };
}

}  // namespace kiln::onnx
