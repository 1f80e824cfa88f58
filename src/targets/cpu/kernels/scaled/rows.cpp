#include "targets/cpu/kernels/scaled/rows.h"

#include "targets/cpu/code/formats.h"
#include "targets/cpu/kernels/elementwise.h"

namespace kiln::cpu {
namespace {

constexpr int kGranule = DepthBlocks::kGranule;
// Well above all that a block can lose where squares underflow.
constexpr double kMinEnergy = 0x1p-110;

// Sums one block, and adds that in f32 to `earlier(row, vector)`.
TileValues add_block(Kernel& k, RegisterTile& tile, const DepthBlocks& blocks,
                     const ScaledOperands& operands, int64_t panel_stride,
                     const std::function<Val(int, int)>& earlier) {
  const auto& [rows, panel] = operands;
  const auto [height, vectors] = tile.shape();
  tile.accumulate(rows.addresses(height), panel, panel_stride, blocks.steps());

  TileValues sums = tile.values();
  const int lanes = k.machine().lanes();
  const Val column_scales = panel + blocks.steps() * panel_stride;
  for (int r = 0; r < height; ++r) {
    const Val row_scale = k.load(kFloat, rows.from(r).scales);
    for (int v = 0; v < vectors; ++v) {
      const Val sum = convert(sums[r][v], kFloat) * row_scale;
      const Val scales = k.load(kFloat, column_scales + v * (lanes * kFloatBytes), {lanes});
      sums[r][v] = earlier ? multiply_add(sum, scales, earlier(r, v)) : sum * scales;
    }
  }
  return sums;
}

}  // namespace

std::vector<Val> ScaledRows::addresses(int count) const {
  std::vector<Val> all(count);
  for (int r = 0; r < count; ++r) all[r] = start + r * stride;
  return all;
}

RowScaler::RowScaler(Kernel& kernel, const DepthBlocks& blocks, int64_t depth, int64_t capacity)
    : k_(kernel),
      blocks_(blocks),
      factors_(kernel.reserve_scratch(capacity * scales_bytes() + kernel.machine().vector_bytes)) {
  const int64_t padded = blocks.count * blocks.padded_depth();
  const int64_t elements = capacity * padded + kernel.machine().lanes();
  floats_ = padded == depth ? kernel.reserve_scratch(elements * kFloatBytes)
                            : kernel.filled_scratch(kernel.typed(0, kFloat), elements);
}

Val RowScaler::load_granule(Val block, Val first) const {
  const Val start = floats_ + block * (blocks_.padded_depth() * kFloatBytes);
  return k_.load(kFloat, start + first * kFloatBytes, {kGranule});
}

void RowScaler::find_energies(Val blocks) const {
  k_.loop(blocks, [&](Val block) {
    const Var energy(k_.typed(kMinEnergy, kFloat, kGranule));
    k_.unrolled_loop(blocks_.padded_depth(), kGranule, [&](Val first) {
      const Val x = load_granule(block, first);
      energy.set(multiply_add(x, x, energy.get()));
    });
    k_.store(factors_ + block * kFloatBytes, combine_lanes(Reduction::Sum, energy.get()));
  });
}

void RowScaler::find_scales(Val blocks, Val scales) const {
  const Lanes whole{k_.machine().lanes()};
  k_.loop(0, blocks * kFloatBytes, whole.width * kFloatBytes, [&](Val offset) {
    const Val scale = sqrt(k_.load(kFloat, factors_ + offset, whole)) * (1 / kRowNorm);
    k_.store(scales + offset, scale, whole);
    k_.store(factors_ + offset, 1.0 / scale, whole);
  });
}

// Each stage is a loop of its own, so that the latencies of many blocks overlap.
void RowScaler::round(Val count, Val destination, int64_t stride, Val scales) const {
  find_energies(count * blocks_.count);
  find_scales(count * blocks_.count, scales);
  k_.loop(count, [&](Val row) {
    k_.loop(blocks_.count, [&](Val i) {
      const Val block = row * blocks_.count + i;
      const Val factor = k_.load(kFloat, factors_ + block * kFloatBytes);
      const Val to = destination + row * stride + i * (blocks_.padded_depth() * 2);
      k_.unrolled_loop(blocks_.padded_depth(), kGranule, [&](Val first) {
        const Val shifted = multiply_add(load_granule(block, first), factor, kRoundingShift);
        k_.store(to + first * 2, convert(bits_of(shifted), DType::I16), {kGranule});
      });
    });
  });
}

TileValues scaled_products(Kernel& k, RegisterTile& tile, const DepthBlocks& blocks,
                           int64_t panel_stride, Val count,
                           const std::function<ScaledOperands(Val number)>& operands) {
  if (count.is(1) && blocks.count == 1)
    return add_block(k, tile, blocks, operands(0), panel_stride, nullptr);
  const ParkedTile totals(k, tile.shape(), kFloat);
  totals.clear();
  k.loop(count, [&](Val number) {
    const ScaledOperands whole = operands(number);
    k.loop(blocks.count, [&](Val block) {
      ScaledOperands part = whole;
      part.rows.start = whole.rows.start + block * (blocks.depth * 2);
      part.rows.scales = whole.rows.scales + block * kFloatBytes;
      part.panel = whole.panel + block * ((blocks.steps() + 1) * panel_stride);
      tile.clear();
      totals.store(add_block(k, tile, blocks, part, panel_stride,
                             [&](int r, int v) { return totals.load(r, v); }));
    });
  });
  return totals.load();
}

}  // namespace kiln::cpu
