#include "compose/fourier.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Dim size_input(const Node& node, Builder& b, size_t index) {
  return only_element_of(b, node.input(index));
}

// The axis became an input in opset 20, and its default changed.
Value dft(const Node& node, Builder& b) {
  const Value x = node.input(0);
  int64_t given = node.opset() < 20 ? node.integer("axis", 1) : -2;
  if (node.has_input(2)) given = b.known(as_scalar(b, node.input(2))).integers().front();
  const int axis = resolve_axis(given, x.rank());
  const Fourier one_sided = node.flag("inverse") ? Fourier::FromHalf : Fourier::ToHalf;
  const Fourier two_sided = node.flag("inverse") ? Fourier::Inverse : Fourier::Forward;
  const Fourier kind = node.flag("onesided") ? one_sided : two_sided;
  const Dim whole = kind == Fourier::FromHalf ? 2 * (x.dim(axis) - 1) : x.dim(axis);
  return fourier_transform(b, x, axis, node.has_input(1) ? size_input(node, b, 1) : whole, kind);
}

Value stft(const Node& node, Builder& b) {
  Value signal = node.input(0);
  // PyTorch leaves out the last axis of a real signal.
  if (signal.rank() == 2) signal = unsqueeze(b, signal, {2});
  if (signal.rank() != 3) {
    fail("the signal must be [batch, samples, 1 or 2], but has shape {}",
         to_string(signal.shape()));
  }
  Dim length = node.has_input(3) ? size_input(node, b, 3) : signal.dim(1);
  if (node.has_input(2)) {
    const Dim count = element_count(node.input(2).shape());
    require_shape(b, "the window", node.input(2), {node.has_input(3) ? length : count});
    length = count;
  }
  Expr frames = widened({b, frames_of(b, signal, 1, length, size_input(node, b, 1))});
  if (node.has_input(2)) frames = frames * widened({b, unsqueeze(b, node.input(2), {1})});
  const Fourier kind = node.flag("onesided", true) ? Fourier::ToHalf : Fourier::Forward;
  return b.cast(fourier_transform(b, frames, 2, length, kind), signal.dtype());
}

Value as_output(const Node& node, const Expr& y) {
  return y.cast(node.has("output_datatype") ? to_dtype(node.integer("output_datatype"))
                                            : DType::F32);
}

Value window(const Node& node, Builder& b, const std::vector<double>& weights) {
  const Dim size = size_input(node, b, 0);
  return as_output(node,
                   cosine_window(b, size, node.flag("periodic", true) ? size : size - 1, weights));
}

Value blackman_window(const Node& node, Builder& b) { return window(node, b, {0.42, -0.5, 0.08}); }

Value hann_window(const Node& node, Builder& b) { return window(node, b, {0.5, -0.5}); }

Value hamming_window(const Node& node, Builder& b) {
  if (node.opset() < 29) return window(node, b, {25.0 / 46, -21.0 / 46});
  return window(node, b, {node.real("alpha", 0.54), -node.real("beta", 0.46)});
}

// Each band is a triangle over three consecutive edges, which are rounded down to whole bins.
Value mel_weight_matrix(const Node& node, Builder& b) {
  constexpr double kCornerHertz = 700;
  const Dim bands = size_input(node, b, 0);
  const Dim length = size_input(node, b, 1);
  require_non_negative(b, "the band count and length", {bands, length});
  const auto real = [&](size_t index) {
    return Expr(b, as_scalar(b, node.input(index))).cast(DType::F64);
  };
  const Expr lowest = log1p(real(3) / kCornerHertz);
  const Expr step = (log1p(real(4) / kCornerHertz) - lowest) / (bands + 2);
  const Expr hertz =
      expm1(positions(b, bands + 2, 1, 2, DType::F64) * step + lowest) * kCornerHertz;
  const Expr edges = floor(hertz * (length + 1) / real(2));

  const Value left = b.slice(edges, 1, 0, bands);
  const Expr peak(b, b.slice(edges, 1, 1, bands));
  const Value right = b.slice(edges, 1, 2, bands);
  const Expr bin = positions(b, floor_div(length, 2) + 1, 0, 2, DType::F64);
  const Expr foot = select(bin < peak, left, right);
  const Expr slope = 1 - abs(bin - peak) / max(abs(foot - peak), 1);
  return as_output(node, max(slope, 0));
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", 17, blackman_window},    {"DFT", 17, dft},
      {"HammingWindow", 17, hamming_window},      {"HannWindow", 17, hann_window},
      {"MelWeightMatrix", 17, mel_weight_matrix}, {"STFT", 17, stft},
  };
}

}  // namespace kiln::onnx
