#include "targets/cpu/kernels/product.h"

#include "base/format.h"
#include "targets/cpu/kernels/blocked_gemm.h"
#include "targets/cpu/kernels/dots.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/quantized_panels.h"
#include "targets/cpu/kernels/scaled/gemm_weights.h"
#include "targets/cpu/kernels/winograd/winograd.h"

namespace kiln::cpu {

using Algorithm = ProductConfig::Algorithm;

std::string ProductConfig::text() const {
  if (algorithm == Algorithm::Dots) return "dot products";
  return format("{}{}{}x{}", is_winograd() ? format("winograd {}, ", m) : "",
                arithmetic.is_scaled()       ? "scaled i16, "
                : arithmetic.group() > 1     ? format("{}, ", name(arithmetic.left))
                : arithmetic.widens_floats() ? format("{} weights, ", name(arithmetic.right))
                                             : "",
                tile.rows, width);
}

void ProductConfig::fields(Fields& f) const {
  // This stops compiling when a member is added, so that none is left out of the key.
  [[maybe_unused]] const auto& [_1, _2, _3, _4, _5, _6, _7, _8, not_in_code] = *this;
  if (conv) conv->fields(f);
  f.add("config", format("{} {} {} {} {} {} {} {} {} {}", static_cast<int>(algorithm), m,
                         name(arithmetic.left), name(arithmetic.right), name(arithmetic.sum),
                         arithmetic.has_small_right, is_packed, tile.rows, tile.vectors, width));
  f.add("block_tiles", block_tiles);
}

Gemm ProductConfig::gemm_of(const Kernel& k) const {
  return as_gemm(k.fusion(), conv, k.operands().views[kLeft]);
}

AnyEmitter ProductConfig::emitter(Kernel& k) const {
  if (algorithm == Algorithm::Dots) return dots_emitter(k, *this);
  return is_winograd() ? winograd_emitter(k, *this) : blocked_gemm_emitter(k, *this);
}

// Winograd's output transform magnifies errors, so its blocks are shorter.
DepthBlocks depth_blocks(const ProductConfig& config, int64_t depth) {
  return {depth, kMaxBlockDepth / config.m};
}

Dim panel_lines(const ProductConfig& config, const Dim& depth) {
  if (config.arithmetic.is_scaled()) return depth_blocks(config, depth.constant()).lines();
  return ceil_div(depth, config.arithmetic.group());
}

Work product_work(const Gemm& gemm, Shape grid, int group, int lanes) {
  const Dim terms = gemm.right.batches() * gemm.rows * gemm.right.depth();  // of one column
  const Dim& columns = gemm.right.columns();
  return {std::move(grid), ceil_div(terms, group) * ceil_div(columns, lanes), 2 * terms * columns};
}

std::vector<View> pack_weights(const ProductConfig& config, const Gemm& gemm) {
  if (config.is_winograd()) return pack_winograd(config, gemm);
  if (config.arithmetic.is_scaled())
    return pack_scaled_panels(gemm.right, config.width,
                              depth_blocks(config, gemm.right.depth().constant()));
  if (gemm.fusion.anchor->as<WeightOnlyMatMul>())
    return {pack_quantized_panels(gemm.fusion, config.width)};
  if (!config.is_packed) return {};
  std::vector<View> packed{pack_panels(gemm.right, config.width, config.arithmetic)};
  if (size_of(config.arithmetic.left) == 1) packed.push_back(column_sums(gemm.right, config.width));
  return packed;
}

}  // namespace kiln::cpu
