#include "targets/cpu/kernels/winograd/tile.h"

#include <algorithm>

#include "runtime/float_mode.h"
#include "targets/cpu/kernels/panels.h"

namespace kiln::cpu {
namespace {

using Taps = WinogradTransform::Taps;

// Lines of `width` elements, which follow each other, weighted and summed.
void mix(const Taps& taps, const float* lines, int64_t width, float* __restrict out) {
  if (taps.size() != 3) {  // of a direct axis, which picks one line
    std::copy_n(lines + (std::ranges::find(taps, 1) - taps.begin()) * width, width, out);
    return;
  }
  for (int64_t i = 0; i < width; ++i) {
    out[i] = taps[0] * lines[i] + taps[1] * lines[width + i] + taps[2] * lines[2 * width + i];
  }
}

// Fills `taps`, as [tap, output], for one channel and a panel of `width` outputs from `first`.
void load_taps(const View& weights, const Sizes& offsets, int64_t first, int64_t channel,
               int64_t width, std::vector<float>& taps) {
  const int64_t count = std::min(width, weights.shape[0].constant() - first);
  const int64_t stride = weights.strides[0].constant();
  if (count < width) std::ranges::fill(taps, 0);
  with_elements(weights, [&](const auto* source) {
    source += first * stride + channel * weights.strides[1].constant();
    for (size_t tap = 0; tap < offsets.size(); ++tap) {
      for (int64_t i = 0; i < count; ++i) taps[tap * width + i] = source[offsets[tap] + i * stride];
    }
  });
}

}  // namespace

WinogradTile::WinogradTile(const Window& window, int m, bool is_integer)
    : taps(element_count(window.size)),
      down(m, static_cast<int>(window.stride[0]), is_integer),
      across(down) {
  if (window.rank() == 1) down = WinogradTransform::direct(static_cast<int>((taps + 2) / 3));
}

void WinogradTile::pack(const View& weights, int64_t width, Tensor& packed) const {
  const FloatMode mode(Denormals::Flushed);
  const std::vector<Taps> down_matrix = down.filter_matrix();
  const std::vector<Taps> across_matrix = across.filter_matrix();
  const Sizes offsets = tap_offsets(weights);
  const int64_t channels = weights.shape[1].constant();
  const int64_t group = is_integer(packed.dtype()) ? 2 : 1;
  const int64_t steps = (channels + group - 1) / group;
  if (channels % group != 0) std::fill_n(packed.mutable_data(), packed.byte_count(), std::byte{});
  std::vector<float> given(3 * width * down.taps());
  std::vector<float> row(3 * width);
  std::vector<float> line(width);
  for (int64_t panel = 0; panel * width < weights.shape[0].constant(); ++panel) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      load_taps(weights, offsets, panel * width, channel, width, given);
      int64_t place = (panel * filters() * steps + channel / group) * width;
      for (const Taps& down_taps : down_matrix) {
        mix(down_taps, given.data(), 3 * width, row.data());
        for (const Taps& across_taps : across_matrix) {
          mix(across_taps, row.data(), width,
              group == 2 ? line.data() : packed.mutable_data<float>() + place);
          if (group == 2) {
            int16_t* out = packed.mutable_data<int16_t>() + 2 * place + channel % 2;
            for (int64_t i = 0; i < width; ++i) out[2 * i] = static_cast<int16_t>(line[i]);
          }
          place += steps * width;
        }
      }
    }
  }
}

Sizes tap_offsets(const View& weights) {
  const Axes axes = all_axes(weights.rank());
  return offsets_along(weights, {axes.begin() + 2, axes.end()});
}

}  // namespace kiln::cpu
