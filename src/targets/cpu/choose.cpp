#include "targets/cpu/choose.h"

#include <algorithm>

#include "ir/condition.h"
#include "ops/halves.h"
#include "ops/matmul.h"
#include "ops/weight_only_matmul.h"
#include "targets/cpu/cost_model.h"
#include "targets/cpu/kernels/scaled/gemm_weights.h"
#include "targets/cpu/kernels/winograd/winograd.h"

namespace kiln::cpu {
namespace {

using Algorithm = ProductConfig::Algorithm;
using Configs = std::vector<ProductConfig>;

// A layout that the model has already is taken if that costs little beside the best one, or beside
// another use of the weights, as on the small levels of a detector's pyramid. A second copy of very
// few weights does not matter.
constexpr double kToleratedSlowdown = 1.1;
constexpr double kToleratedShareOfOtherUse = 0.3;
constexpr int64_t kNegligibleWeights = 16 << 10;

bool prefers_dots(const Machine& machine, const Gemm& gemm) {
  if (!gemm.right.view.is_constant() || gemm.right.columns().constant() > machine.lanes() / 2) {
    return false;
  }
  // In instructions for one row. Summing the lanes takes some eight for each column.
  const int64_t vectors = gemm.taps * ceil_div(gemm.tap_depth, machine.lanes()).constant();
  return (vectors + 8) * gemm.right.columns().constant() + vectors < gemm.right.depth().constant();
}

// A short filter of one axis gains little, and often meets only a few samples of a stream.
bool is_long_filter(const Window& window) {
  return window.stride == Sizes{1} && window.size[0] >= 5 && window.size[0] <= 24;
}

bool is_3x3(const Window& window, int64_t stride) {
  return window.size == Sizes{3, 3} && window.stride == Sizes{stride, stride} &&
         window.dilation == Sizes{1, 1};
}

bool fits_winograd(const Gemm& gemm, const Arithmetic& direct) {
  const View& weights = gemm.weights();
  if (!gemm.conv || !weights.is_constant()) return false;
  const Window& window = gemm.conv->window;
  const bool is_exact =
      is_integer(direct.right) && direct.group() > 1 && gemm.fusion.anchor->inputs().size() == 3;
  if (gemm.conv->groups != 1 || weights.shape[1].constant() < 8) return false;
  if (is_exact) return is_3x3(window, 1);
  return weights.dtype() == DType::F32 && !gemm.conv->is_direct &&
         (is_3x3(window, 1) || is_3x3(window, 2) || is_long_filter(window));
}

// A matmul of few rows only waits for its weights. Those of any other are narrowed too, so that all
// uses can share one copy.
bool may_narrow_weights(const Gemm& gemm) {
  const View& weights = gemm.weights();
  return gemm.fusion.anchor->as<MatMul>() && weights.is_constant() &&
         weights.buffer->contents.byte_count() >= kNegligibleWeights;
}

// As a quantiser's reduce_range makes them. x86 then multiplies bytes by bytes and cannot saturate.
bool has_small_bytes(const Gemm& gemm, const Arithmetic& arithmetic, const Machine& machine) {
  const auto are_small = [](const Tensor& piece) {
    return std::all_of(piece.data<int8_t>(), piece.data<int8_t>() + piece.count(),
                       [](int8_t x) { return x >= -64 && x <= 64; });
  };
  return machine.has("ssse3") && arithmetic.left == DType::I16 && arithmetic.right == DType::I8 &&
         gemm.weights().is_constant() &&
         holds_throughout("has 7 bits", gemm.weights().buffer->contents, are_small);
}

bool may_scale(const Gemm& gemm, const Machine& machine) {
  return machine.multiplies_in_i16 && is_worth_rounding(*gemm.fusion.anchor) &&
         gemm.weights().is_constant() && gemm.weights().dtype() == DType::F32 &&
         gemm.right.batches() == 1;
}

// Each algorithm that the sizes and types allow, without a tile.
Configs algorithms_for(const Gemm& gemm, const Machine& machine) {
  const Node& anchor = *gemm.fusion.anchor;
  ProductConfig direct{.conv = gemm.conv, .arithmetic = choose_arithmetic(machine, anchor)};
  direct.is_packed = gemm.right.view.is_constant() && !is_given_zero_point(anchor, 1);
  if (has_small_bytes(gemm, direct.arithmetic, machine))
    direct.arithmetic = {DType::U8, DType::I8, DType::I32, /*has_small_right=*/true};
  if (direct.arithmetic.group() == 1 && prefers_dots(machine, gemm))
    direct.algorithm = Algorithm::Dots;
  if (direct.algorithm == Algorithm::Tiles && direct.arithmetic.right == DType::F32 &&
      may_narrow_weights(gemm)) {
    direct.arithmetic.right = narrowest_exact_type(gemm.weights().buffer->contents);
  }
  Configs all{direct};
  std::vector arithmetics{is_float(gemm.weights().dtype()) ? Arithmetic::plain(DType::F32)
                                                           : kIntegerPairs};
  if (may_scale(gemm, machine)) {
    all.push_back({.conv = gemm.conv, .arithmetic = kScaledPairs});
    arithmetics.push_back(kScaledPairs);
  }
  if (!fits_winograd(gemm, direct.arithmetic)) return all;
  for (const Arithmetic& arithmetic : arithmetics) {
    if (gemm.conv->window.rank() == 2)
      all.push_back({gemm.conv, Algorithm::Winograd, 2, arithmetic});
    all.push_back({gemm.conv, Algorithm::Winograd, 4, arithmetic});
  }
  return all;
}

// The algorithm with each of its tiles, best first.
Configs with_tiles(const ProductConfig& algorithm, const Gemm& gemm, const Machine& machine) {
  // Decoding takes registers, and so needs the narrow panels of a tall tile.
  const Dim rows =
      gemm.fusion.anchor->as<WeightOnlyMatMul>() ? max(gemm.rows, 6) : rows_of(algorithm, gemm);
  Configs configs;
  for (const TileShape tile :
       rank_tiles(machine, algorithm.arithmetic.accumulator(), rows, gemm.right.columns())) {
    ProductConfig& config = configs.emplace_back(algorithm);
    config.tile = tile;
    config.width = int64_t{tile.vectors} * machine.lanes();
    config.cycles = estimated_cycles(config, gemm, machine);
    if (algorithm.algorithm != Algorithm::Dots) continue;
    const int64_t max_rows = std::max<int64_t>(8 / gemm.right.columns().constant(), 2);
    config.tile.rows = static_cast<int>(std::clamp<int64_t>(typical(gemm.rows), 1, max_rows));
    config.width = 1;
  }
  return configs;
}

// The best few tiles of each algorithm, from the best algorithm on, and then the other tiles.
Configs rank_configs(const Gemm& gemm, const Machine& machine) {
  std::vector<Configs> families;
  for (const ProductConfig& algorithm : algorithms_for(gemm, machine)) {
    families.push_back(with_tiles(algorithm, gemm, machine));
  }
  std::ranges::sort(families, {}, [](const Configs& family) {
    return std::pair(std::ranges::min_element(family, {}, &ProductConfig::cycles)->cycles,
                     family[0].m);
  });
  constexpr size_t kLikelyConfigs = 9;  // which is how many tuning tries
  const size_t likely_tiles = std::min<size_t>(kLikelyConfigs / families.size(), 3);
  Configs likely;
  Configs others;
  for (Configs& family : families) {
    for (size_t i = 0; i < family.size(); ++i)
      (i < likely_tiles ? likely : others).push_back(std::move(family[i]));
  }
  std::ranges::move(others, std::back_inserter(likely));
  return likely;
}

// Larger blocks read the weights less often, and smaller ones keep their input in cache.
int64_t winograd_block_tiles(const ProductConfig& config, const Gemm& gemm,
                             const Machine& machine) {
  const WinogradTile tile = tile_of(config);
  const int64_t steps = ceil_div(gemm.weights().shape[1], config.arithmetic.group()).constant();
  const int64_t tile_bytes =
      config.tile.rows * kFloatBytes * (tile.points() * steps + tile.sums() * config.width);
  const int64_t weight_bytes = kFloatBytes * tile.filters() * steps *
                               round_up(gemm.right.columns(), config.width).constant();
  const int64_t most = weight_bytes <= machine.l2_bytes / 2
                           ? 1
                           : std::clamp<int64_t>(machine.l2_bytes / 2 / tile_bytes, 3, 5);
  const int64_t tiles =
      std::max<int64_t>(typical(ceil_div(rows_of(config, gemm), config.tile.rows)), 1);
  const int64_t blocks = (tiles + most - 1) / most;
  return (tiles + blocks - 1) / blocks;
}

int64_t max_tiles_in_block(const ProductConfig& config, const Gemm& gemm, const Machine& machine) {
  const Arithmetic& arithmetic = config.arithmetic;
  const Dim steps = ceil_div(gemm.right.depth(), arithmetic.group());
  const Dim& depth = arithmetic.group() > 1 ? steps : gemm.fresh_depth;
  const int64_t tile_bytes =
      std::max<int64_t>(typical(depth), 1) * size_of(arithmetic.sum) * config.tile.rows;
  const Dim weight_bytes =
      steps * round_up(gemm.right.columns(), config.width) * arithmetic.right_group_bytes();
  // Weights that stay in L2 are cheap to read again, so the rows can stay in L1.
  if (config.is_packed && typical(weight_bytes) <= machine.l2_bytes / 4) {
    return std::clamp<int64_t>(machine.l1_bytes / 2 / tile_bytes, 4, 8);
  }
  return std::clamp<int64_t>(machine.l2_bytes * 3 / 8 / tile_bytes, 8, 64);
}

// Blocks of equal size, so that none is left with too few tiles to prefetch for.
Dim block_tiles(const ProductConfig& config, const Gemm& gemm, const Machine& machine) {
  if (config.is_winograd()) return winograd_block_tiles(config, gemm, machine);
  return even_block_tiles(gemm.rows, config.tile.rows, max_tiles_in_block(config, gemm, machine));
}

const ProductConfig& pick(const Configs& configs, const Gemm& gemm,
                          const Preferences& preferences) {
  const auto suits = [&](const ProductConfig& config) {
    if (config.is_winograd()) return suits_winograd(config.m, gemm.weights());
    return !config.arithmetic.is_scaled() || depth_shares(gemm.right).has_value();
  };
  if (const std::optional<size_t> tuned = preferences.tuned(configs);
      tuned && suits(configs[*tuned])) {
    return configs[*tuned];
  }
  const ProductConfig& best = *std::ranges::find_if(configs, suits);
  const View& weights = gemm.weights();
  if (!weights.is_constant() || weights.buffer->contents.byte_count() < kNegligibleWeights)
    return best;
  const double tolerated =
      kToleratedSlowdown * best.cycles + kToleratedShareOfOtherUse * preferences.costliest_use;
  const auto packed = std::ranges::find_if(configs, [&](const ProductConfig& config) {
    return config.cycles <= tolerated && suits(config) && preferences.has_layout(config);
  });
  return packed != configs.end() ? *packed : best;
}

}  // namespace

ProductConfig choose_product(const Gemm& gemm, const Machine& machine,
                             const Preferences& preferences) {
  ProductConfig config = pick(rank_configs(gemm, machine), gemm, preferences);
  config.block_tiles = block_tiles(config, gemm, machine);
  return config;
}

std::optional<TinyMapChoice> choose_for_tiny_maps(const ProductConfig& usual, const Gemm& gemm,
                                                  const Machine& machine) {
  constexpr int64_t kMinWeightBytes = 8 << 20;
  constexpr int64_t kMaxPixels = 36;
  if (usual.m != 4 || usual.arithmetic.right != DType::F32 ||
      gemm.weights().buffer->contents.byte_count() < kMinWeightBytes)
    return std::nullopt;
  const Dim is_taken = at_most(gemm.rows, kMaxPixels).indicator();
  if (is_taken.is_constant() ||
      element_count(Shape(gemm.fusion.shape.begin() + 2, gemm.fusion.shape.end())).is_constant())
    return std::nullopt;
  ProductConfig direct =
      with_tiles({.conv = gemm.conv, .arithmetic = usual.arithmetic}, gemm, machine)[0];
  direct.block_tiles = block_tiles(direct, gemm, machine);
  return TinyMapChoice{direct, is_taken};
}

}  // namespace kiln::cpu
