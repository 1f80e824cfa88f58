#include <bit>
#include <cmath>
#include <numbers>

#include "compose/fourier.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// From [samples, channels] to [channels, frames, bins]. A signal shorter than the window has no
// frames.
Value audio_spectrogram(const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() != 2)
    fail("the input must be [samples, channels], but has shape {}", to_string(x.shape()));
  const int64_t size = node.integer("window_size");
  const int64_t stride = node.integer("stride");
  if (size < 2 || size > INT32_MAX) fail("a window cannot have {} samples", size);

  const Value padded = b.pad(x, {0, 0}, {max(size - x.dim(0), 0), 0}, b.scalar(x.dtype(), 0));
  const Value frames = frames_of(b, b.transpose(padded, {1, 0}), 1, size, stride);
  const Dim count = frames.dim(1) * at_least(x.dim(0), size).indicator();
  const Expr hann = cosine_window(b, size, size, {0.5, -0.5}).cast(x.dtype());
  const Value signal = unsqueeze(b, hann * b.slice(frames, 1, 0, count), {3});
  const auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
  const Expr spectrum(b, fourier_transform(b, signal, 2, length, Fourier::ToHalf));
  const Expr energy(b, squeeze(b, sum(spectrum * spectrum, {3}), {3}));
  return node.flag("magnitude_squared") ? energy : sqrt(energy);
}

// [bins, bands]: triangles that are evenly spaced in mels, and reach from one peak to the next.
Expr mel_filters(const Node& node, Builder& b, const Dim& bins, const Dim& bands) {
  constexpr double kCornerHertz = 700;
  const double low = node.real("lower_frequency_limit", 20);
  const double high = node.real("upper_frequency_limit", 4000);
  if (low < 0 || high <= low) fail("the frequencies cannot run from {} to {}", low, high);
  const double lowest = std::log1p(low / kCornerHertz);
  const double span = std::log1p(high / kCornerHertz) - lowest;

  const Expr bin_hertz = Expr(b, as_scalar(b, node.input(1))).cast(DType::F64) * 0.5 / (bins - 1);
  const Expr bin = positions(b, bins, 0, 2, DType::F64);
  const Expr place = (log1p(bin * bin_hertz / kCornerHertz) - lowest) / span * (bands + 1);
  const Expr triangle = max(1 - abs(place - 1 - positions(b, bands, 1, 2, DType::F64)), 0);
  return select(bin >= floor(low / bin_hertz + 1.5), triangle, 0);
}

// [bands, count]: the cosine transform of type II.
Expr cosine_table(Builder& b, const Dim& bands, const Dim& count) {
  const Expr band = positions(b, bands, 0, 2, DType::F64) + 0.5;
  const Expr angle = band * positions(b, count, 1, 2, DType::F64) * std::numbers::pi / bands;
  return Expr::apply(Fn::Cos, {angle}) * sqrt(angle.like(2) / bands);
}

Value mfcc(const Node& node, Builder& b) {
  const Expr energy(b, node.input(0));
  if (energy.rank() != 3)
    fail("the spectrogram must be [channels, frames, bins], but has shape {}",
         to_string(energy.shape()));
  b.require(at_least(energy.dim(2), 2), "the spectrogram needs two bins, but has {}",
            {energy.dim(2)});
  const int64_t bands = node.integer("filterbank_channel_count", 40);
  const int64_t count = node.integer("dct_coefficient_count", 13);
  if (count < 1 || count > bands) fail("{} bands cannot give {} coefficients", bands, count);

  const Value filters = mel_filters(node, b, energy.dim(2), bands).cast(energy.dtype());
  const Expr filtered(b, b.matmul(sqrt(energy), filters));
  return b.matmul(log(max(filtered, 1e-12)), cosine_table(b, bands, count).cast(energy.dtype()));
}

}  // namespace

Operators audio_operators() {
  return {
      {"AudioSpectrogram", audio_spectrogram},
      {"Mfcc", mfcc},
  };
}

}  // namespace kiln::tf
