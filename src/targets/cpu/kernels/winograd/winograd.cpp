#include "targets/cpu/kernels/winograd/winograd.h"

#include <algorithm>

#include "base/format.h"
#include "ir/deferred.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/winograd/guard.h"

namespace kiln::cpu {

WinogradTile tile_of(const ProductConfig& config) {
  return {config.conv.value().window, config.m, is_integer(config.arithmetic.sum)};
}

bool suits_winograd(int m, const View& weights) {
  if (is_float(weights.dtype())) return channel_shares(weights).has_value();
  return is_remembered_true(format("exact in Winograd {}: {}", m, spell_layout(weights)),
                            weights.buffer->contents, [&] {
                              return WinogradTransform(m, /*stride=*/1, /*is_integer=*/true)
                                  .is_exact_for(read_all(weights));
                            });
}

std::vector<View> pack_winograd(const ProductConfig& config, const Gemm& gemm) {
  const WinogradTile tile = tile_of(config);
  const View& weights = gemm.weights();
  const int64_t outputs = weights.shape[0].constant();
  const int64_t width = config.width;
  const auto write = [=](const Part& panels, Tensor& out) {
    const int64_t first = panels.start * width;
    tile.pack(read_slice(weights, 0, first, std::min(panels.count * width, outputs - first)), width,
              out);
  };
  Recipe recipe{
      format("Winograd panels at stride {} of {}", tile.across.stride(), spell_layout(weights)),
      {weights.buffer->contents},
      write,
      Recipe::Parts::Leading};
  const int64_t channels = weights.shape[1].constant();
  Sizes sizes{ceil_div(outputs, width).constant(), tile.filters(), channels, width};
  if (!is_float(weights.dtype())) {
    sizes[2] = panel_lines(config, channels).constant();
    sizes.push_back(2);
    return {constant_view(deferred(DType::I16, sizes, std::move(recipe)))};
  }
  const Tensor shares = channel_shares(weights).value();
  const Tensor factors = equalizer(shares);
  if (!config.arithmetic.is_scaled())
    return {constant_view(deferred(kFloat, sizes, std::move(recipe))), constant_view(factors),
            constant_view(shares)};
  // Rounding has taken too much from the filters to recover them.
  return {scaled_panels(std::move(recipe), sizes, factors, depth_blocks(config, channels)),
          constant_view(factors), constant_view(shares),
          pack_panels(gemm.right, width, Arithmetic::plain(kFloat))};
}

}  // namespace kiln::cpu
