#include "targets/cpu/kernels/winograd/direct.h"

#include "targets/cpu/kernels/register_tile.h"

namespace kiln::cpu {
namespace {

constexpr int kTileRows = 4;  // a line of a large tile, or the whole of a small one

// As many as fit in 16 registers, and divide the panel evenly.
int tile_vectors(int64_t panel_vectors) {
  return panel_vectors % 3 == 0 ? 3 : panel_vectors % 2 == 0 ? 2 : 1;
}

}  // namespace

DirectTile::DirectTile(Kernel& kernel, const WinogradTile& tile, int64_t channels, int64_t width)
    : k_(kernel),
      tile_(tile),
      channels_(channels),
      panel_stride_(width * size_of(DType::F32)),
      matrix_bytes_(channels * panel_stride_) {}

Val DirectTile::recover_filters(Val panel) const {
  const Val filters = k_.reserve_scratch(tile_.taps * matrix_bytes_);
  const Lanes whole{k_.machine().lanes()};
  k_.loop(tile_.taps, [&](Val tap) {
    const Val row = quotient(tap, 3);
    std::vector<std::pair<Val, Val>> terms;  // each matrix, and its factor
    for (const auto& down : tile_.down.terms_of(row)) {
      for (const auto& across : tile_.across.terms_of(tap - row * 3)) {
        const Val filter = down.filter * tile_.across.filters() + across.filter;
        terms.emplace_back(panel + filter * matrix_bytes_, down.factor * across.factor);
      }
    }
    k_.loop(0, matrix_bytes_, k_.machine().vector_bytes, [&](Val offset) {
      Val sum = 0;
      Val magnitude = 0;
      for (const auto& [matrix, factor] : terms) {
        const Val term = k_.load(DType::F32, matrix + offset, whole) * factor;
        sum = sum + term;
        magnitude = magnitude + abs(term);
      }
      // What only rounding left was a zero, which an infinity must turn into NaN.
      k_.store(filters + tap * matrix_bytes_ + offset,
               select(abs(sum) <= magnitude * 0x1p-22, 0.0, sum), whole);
    });
  });
  return filters;
}

void DirectTile::convolve(const PixelTable& pixels, Val filters, Val destination,
                          int64_t stride) const {
  const int m = tile_.across.outputs();
  const int step = tile_.across.stride();
  const int64_t vector_bytes = k_.machine().vector_bytes;
  const int vectors = tile_vectors(panel_stride_ / vector_bytes);
  const auto emit_tile = [&](Val line, Val column_bytes) {
    RegisterTile sums(k_, Arithmetic::plain(DType::F32), {kTileRows, vectors});
    k_.loop(tile_.taps, [&](Val tap) {
      const Val down = quotient(tap, 3);
      std::vector<Val> rows(kTileRows);
      for (int r = 0; r < kTileRows; ++r) {
        rows[r] = pixels.address((line + r / m) * step + down, r % m * step + tap - down * 3);
      }
      sums.accumulate(rows, filters + tap * matrix_bytes_ + column_bytes, panel_stride_, channels_);
    });
    sums.store(destination + line * (m * stride) + column_bytes, stride);
  };
  k_.loop(0, panel_stride_, vectors * vector_bytes, [&](Val column_bytes) {
    k_.loop(0, tile_.down.outputs(), kTileRows / m,
            [&](Val line) { emit_tile(line, column_bytes); });
  });
}

}  // namespace kiln::cpu
