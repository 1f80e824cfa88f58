#include "targets/cpu/kernels/scaled/gemm_rows.h"

#include <algorithm>
#include <cmath>

namespace kiln::cpu {

ScaledGemmRows::ScaledGemmRows(Kernel& kernel, const Gemm& gemm, const RowTable& table,
                               const DepthBlocks& blocks, Val equalizer, const Dim& capacity)
    : k_(kernel),
      gemm_(gemm),
      table_(table),
      equalizer_(equalizer),
      tap_depth_(gemm.tap_depth.constant()),
      rows_at_once_(std::max<int64_t>(2048 / (gemm.taps * tap_depth_), 2)),  // to stay in L1
      scaler_(kernel, blocks, gemm.taps * tap_depth_, rows_at_once_),
      rows_{
          kernel.reserve_scratch(capacity * scaler_.row_bytes()), scaler_.row_bytes(),
          kernel.reserve_scratch(capacity * scaler_.scales_bytes() + kernel.machine().vector_bytes),
          scaler_.scales_bytes()},
      overflows_(kernel.reserve_scratch(1)) {}

void ScaledGemmRows::gather(Val row, Val destination) const {
  k_.repeat(gemm_.taps, [&](Val tap) {
    const Val from = table_.addresses(row, 1, tap)[0];
    const Val start = tap * (tap_depth_ * kFloatBytes);
    k_.sweep(0, tap_depth_, tap_depth_, [&](Val i, Lanes lanes) {
      const Val offset = i * kFloatBytes;
      const Val factors = k_.load(kFloat, equalizer_ + start + offset, lanes);
      k_.store(destination + start + offset, k_.load(kFloat, from + offset, lanes) * factors,
               {lanes.width});
    });
  });
}

void ScaledGemmRows::fill(Val count) const {
  k_.loop(0, count, rows_at_once_, [&](Val first) {
    const Val rows = no_more_than(count - first, rows_at_once_);
    k_.loop(rows, [&](Val row) { gather(first + row, scaler_.input(row)); });
    scaler_.round(rows, rows_.from(first).start, rows_.stride, rows_.from(first).scales);
  });
  k_.store(overflows_, has_infinite_scale(0, count));
}

Val ScaledGemmRows::has_infinite_scale(Val first_row, Val count) const {
  const int lanes = k_.machine().lanes();
  const Val scales = count * scaler_.blocks().count;
  const Var found(k_.typed(0, DType::Bool));
  k_.loop(0, scales, lanes, [&](Val i) {
    const Val some = k_.load(kFloat, rows_.from(first_row).scales + i * kFloatBytes, {lanes});
    found.set(found.get() | any((some == HUGE_VAL) & k_.mask({lanes, scales - i})));
  });
  return found.get();
}

// One vector of a row's results, from the row as it was given.
Val ScaledGemmRows::multiply_in_f32(Val row, Val columns, int64_t panel_stride) const {
  const Lanes whole{k_.machine().lanes()};
  const DepthBlocks& blocks = scaler_.blocks();
  const Var sum(k_.typed(0, kFloat, whole.width));
  k_.loop(gemm_.taps * tap_depth_, [&](Val term) {
    const Val tap = quotient(term, tap_depth_);
    const Val x =
        k_.load(kFloat, table_.addresses(row, 1, tap)[0] + (term - tap * tap_depth_) * kFloatBytes);
    const Val block = quotient(term, blocks.depth);
    const Val pairs =
        k_.load(DType::I32, columns + (quotient(term, 2) + block) * panel_stride, whole);
    const Val scales_line = block * (blocks.steps() + 1) + blocks.steps();
    const Val scales = k_.load(kFloat, columns + scales_line * panel_stride, whole);
    const Val shift = convert(16 - (k_.typed(term, DType::I64) & 1) * 16, DType::I32);
    const Val weights = convert(pairs << shift >> 16, kFloat) * scales;
    sum.set(multiply_add(x * k_.load(kFloat, equalizer_ + term * kFloatBytes), weights, sum.get()));
  });
  return sum.get();
}

// A NaN spreads by its scale. A row with an infinity, or with a huge number, is multiplied in f32.
TileValues ScaledGemmRows::multiply(RegisterTile& tile, Val first_row, Val panel,
                                    int64_t panel_stride) const {
  const TileValues products =
      scaled_products(k_, tile, scaler_.blocks(), panel_stride, 1,
                      [&](Val) { return ScaledOperands{rows_.from(first_row), panel}; });
  const TileShape shape = tile.shape();
  const TileVars results =
      tile_vars(shape.rows, shape.vectors, [&](int r, int v) { return products[r][v]; });
  k_.rarely(k_.load(DType::Bool, overflows_), [&] {
    const ParkedTile parked(k_, shape, kFloat);
    parked.store(products);
    k_.loop(shape.rows, [&](Val r) {
      k_.when(has_infinite_scale(first_row + r, 1), [&] {
        k_.loop(shape.vectors, [&](Val v) {
          const Val columns = panel + v * k_.machine().vector_bytes;
          parked.store(r, v, multiply_in_f32(first_row + r, columns, panel_stride));
        });
      });
    });
    for (int r = 0; r < shape.rows; ++r) {
      for (int v = 0; v < shape.vectors; ++v) results[r][v].set(parked.load(r, v));
    }
  });
  return tile_values(shape, [&](int r, int v) { return results[r][v].get(); });
}

}  // namespace kiln::cpu
