#include "targets/cpu/cost_model.h"

#include <algorithm>

#include "targets/cpu/kernels/winograd/grid.h"
#include "targets/cpu/kernels/winograd/winograd.h"

namespace kiln::cpu {
namespace {

// The matrix products that an algorithm makes of a layer, at likely sizes.
class CostModel {
 public:
  CostModel(const ProductConfig& config, const Gemm& gemm, const Machine& machine)
      : config_(config), machine_(machine), columns_(typical(gemm.right.columns())) {
    // A batch of images that may vary is most often one.
    const Dim& images = gemm.fusion.shape[0];
    const bool has_one_image = gemm.conv && !images.is_constant();
    rows_ = typical(floor_div(rows_of(config, gemm), has_one_image ? images : 1));
    depth_ = typical(config.is_winograd() ? gemm.weights().shape[1] : gemm.right.depth());
    if (config.arithmetic.is_scaled())
      blocks_ = static_cast<double>(depth_blocks(config, depth_).count);
    if (!config.is_winograd()) return;
    const WinogradTile tile = tile_of(config);
    points_ = static_cast<double>(tile.points());
    filters_ = static_cast<double>(tile.filters());
    sums_ = static_cast<double>(tile.sums());
  }

  // Of one core: the multiply-adds, what prepares for them, and the reading of the weights, which
  // come from memory on each run.
  double cycles(TileShape tile) const {
    constexpr double kBytesInACycle = 4;
    // At stride 2, the four phases of the input crowd the cache.
    const double crowding = config_.is_winograd() && config_.conv->window.stride[0] == 2 ? 1.08 : 1;
    const double products =
        crowding * effort() * points_ * steps() * cycles_for(machine_, tile, rows_, columns_);
    const double reading = filters_ * steps() *
                           static_cast<double>(columns_ * config_.arithmetic.right_group_bytes()) /
                           kBytesInACycle;
    // Prefetching hides most of the shorter of the two.
    return std::max(products, reading) + 0.3 * std::min(products, reading) +
           (transforming() + scaling()) * static_cast<double>(rows_);
  }

 private:
  double steps() const { return static_cast<double>(depth_) / config_.arithmetic.group(); }
  double vectors(int64_t elements) const {
    return static_cast<double>(elements) / machine_.lanes();
  }

  // Of a step, beside a multiply-add of f32.
  double effort() const {
    if (config_.arithmetic.has_small_right) return 1.6;
    if (config_.arithmetic.left != DType::I16) return 1;
    if (machine_.has("neon")) return 4;  // instructions, as it has none for a pair
    const bool adds_apart =
        config_.arithmetic.is_scaled() && machine_.has("fma") && !machine_.byte_products;
    return adds_apart ? 1.28 : 1;
  }

  // These two are for one row.
  double transforming() const {
    constexpr double kCyclesForAVector = 3;
    if (!config_.is_winograd()) return 0;
    const int group = config_.arithmetic.is_scaled() ? 1 : config_.arithmetic.group();
    return kCyclesForAVector * (points_ * vectors(depth_) / group + sums_ * vectors(columns_));
  }

  double scaling() const {
    if (!config_.arithmetic.is_scaled()) return 0;
    const double rounding = (config_.is_winograd() ? 2 : 3) * vectors(depth_);
    return points_ * (rounding + blocks_ * (6 + 1.2 * vectors(columns_)));
  }

  const ProductConfig& config_;
  const Machine& machine_;
  int64_t columns_;
  int64_t rows_;
  int64_t depth_;
  double blocks_ = 0;  // of the depth, each with its scales
  double points_ = 1;  // these three as in a WinogradTile
  double filters_ = 1;
  double sums_ = 1;
};

}  // namespace

Dim rows_of(const ProductConfig& config, const Gemm& gemm) {
  return config.is_winograd()
             ? element_count(tile_grid(gemm.fusion.shape, gemm.conv->window, config.m))
             : gemm.rows;
}

double estimated_cycles(const ProductConfig& config, const Gemm& gemm, const Machine& machine) {
  return CostModel(config, gemm, machine).cycles(config.tile);
}

}  // namespace kiln::cpu
