// Fourier transforms over the last `kRank` axes.
#include "compose/fourier.h"

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/tf/complex.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

int first_axis(Value x, int rank) {
  if (x.rank() < rank)
    fail("the input has shape {}, but needs {} axes", to_string(x.shape()), rank);
  return x.rank() - rank;
}

Shape fft_length(const Node& node, Builder& b, int rank) {
  require_shape(b, "fft_length", node.input(1), {rank});
  return node.dims(b, 1);
}

// Over `count` axes from `first` on, each with its entry of `lengths`.
Value transformed(Builder& b, Value pairs, int first, int count, const Shape& lengths,
                  Fourier kind) {
  for (int i = 0; i < count; ++i) pairs = fourier_transform(b, pairs, first + i, lengths[i], kind);
  return pairs;
}

template <int kRank, Fourier kKind>
Items fft(const Node& node, Builder& b) {
  const ComplexExpr z = complex_input(node, b, 0);
  const int first = first_axis(z.re, kRank);
  const Shape lengths = sizes_between(z.re, first, z.re.rank());
  return {from_pairs(b, transformed(b, to_pairs(z), first, kRank, lengths, kKind)).item()};
}

// A bin that is its own conjugate is real. Rounding must not give it an imaginary part, whose sign
// would turn an angle of pi into -pi.
Expr is_real_bin(const Expr& spectrum, int first, const Shape& lengths) {
  Builder& b = spectrum.builder();
  Expr is_real(b, b.scalar(DType::Bool, 1));
  for (int axis = first; axis < spectrum.rank(); ++axis) {
    const Expr bin = positions(b, spectrum.dim(axis), axis, spectrum.rank());
    is_real = is_real & (equal(bin, 0) | equal(2 * bin, lengths[axis - first]));
  }
  return is_real;
}

template <int kRank>
Items rfft(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int first = first_axis(x, kRank);
  const Shape lengths = fft_length(node, b, kRank);
  const Value half = fourier_transform(b, unsqueeze(b, x, {x.rank()}), x.rank() - 1, lengths.back(),
                                       Fourier::ToHalf);
  const auto [re, im] =
      from_pairs(b, transformed(b, half, first, kRank - 1, lengths, Fourier::Forward));
  return {ComplexExpr{re, select(is_real_bin(im, first, lengths), 0, im)}.item()};
}

template <int kRank>
Value irfft(const Node& node, Builder& b) {
  const ComplexExpr z = complex_input(node, b, 0);
  const int first = first_axis(z.re, kRank);
  const int last = z.re.rank() - 1;
  const Shape lengths = fft_length(node, b, kRank);
  const Value half = transformed(b, to_pairs(z), first, kRank - 1, lengths, Fourier::Inverse);
  return squeeze(b, fourier_transform(b, half, last, lengths.back(), Fourier::FromHalf),
                 {last + 1});
}

}  // namespace

Operators fourier_operators() {
  return {
      {"FFT", fft<1, Fourier::Forward>},
      {"FFT2D", fft<2, Fourier::Forward>},
      {"FFT3D", fft<3, Fourier::Forward>},
      {"IFFT", fft<1, Fourier::Inverse>},
      {"IFFT2D", fft<2, Fourier::Inverse>},
      {"IFFT3D", fft<3, Fourier::Inverse>},
      {"IRFFT", irfft<1>},
      {"IRFFT2D", irfft<2>},
      {"IRFFT3D", irfft<3>},
      {"RFFT", rfft<1>},
      {"RFFT2D", rfft<2>},
      {"RFFT3D", rfft<3>},
  };
}

}  // namespace kiln::tf
