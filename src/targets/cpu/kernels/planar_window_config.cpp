#include <algorithm>

#include "ops/integer_ops.h"
#include "targets/cpu/kernels/planar_window.h"
#include "targets/cpu/kernels/window.h"

// Costs are in cycles for one pixel of the result, in all its channels.
namespace kiln::cpu {
namespace {

constexpr double kMultiplyAdd = 0.5;
constexpr double kComparison = 1;  // that keeps a NaN
constexpr double kUnalignedLoad = 0.75;
constexpr double kTapThroughTable = 1.5;
constexpr double kTransposedElement = 1;
constexpr double kLineOverhead = 20;
constexpr int64_t kLongestChunk = 1024;

double likely(const Dim& size) { return static_cast<double>(typical(size)); }

double step_cost(Reduction reduction) {
  return reduction == Reduction::Sum ? kMultiplyAdd : kComparison;
}

class CostModel {
 public:
  CostModel(const Fusion& fusion, const Machine& machine)
      : shape_(fusion.shape),
        is_pool_(fusion.anchor->as<Pool>() != nullptr),
        lanes_(machine.lanes()) {}

  int64_t staged_lines(const PlanarWindowConfig& config) const {
    return is_pool_ ? 1 : config.channels * config.lines();
  }

  double planar(const PlanarWindowConfig& config) const {
    const Dim width = std::max<int64_t>(typical(shape_.back()), 1);
    const double chunks = likely(ceil_div(width, config.chunk));
    const double pixels = likely(round_up(width, config.tile_vectors * lanes_));
    const double columns =
        pixels * likely(config.window.stride.back()) + chunks * likely(config.span(0));
    const double staging = likely(config.channels * config.lines()) *
                           (1.5 * columns / lanes_ + chunks * kLineOverhead);
    const double tiles = pixels / likely(config.tile_vectors * lanes_) *
                         likely(ceil_div(Dim(config.filters), config.tile_filters));
    const double sliding =
        tiles * likely(staged_lines(config) * config.window.size.back()) * tap(config);
    const double finishing =
        likely(config.filters) * (2 * pixels / lanes_ + chunks * kLineOverhead);
    return groups(config) * (staging + sliding + finishing) / likely(width);
  }

  double channels_last(const PlanarWindowConfig& config) const {
    const double taps = likely(element_count(config.window.size));
    if (config.channels == 1 && config.filters == 1 && (is_pool_ || shape_[1] != 1)) {
      const double step =
          config.window.size.back() <= kWidestLine ? step_cost(config.reduction) : kTapThroughTable;
      return vectors(shape_[1]) * (taps * step + 2) + likely(config.lines());
    }
    // A product for each group, with the lanes along its filters or its depth.
    const double depth = taps * likely(config.channels);
    const double tiles = depth * std::max(vectors(config.filters) * kMultiplyAdd, 0.6);
    const double dots =
        likely(config.filters) *
        (vectors(config.channels * config.window.size.back()) * likely(config.lines()) + 4);
    return groups(config) * (std::min(tiles, dots) + likely(config.lines()) + 4);
  }

 private:
  double vectors(const Dim& count) const { return likely(ceil_div(count, lanes_)); }
  double groups(const PlanarWindowConfig& config) const {
    return likely(shape_[1]) / likely(config.filters);
  }

  // One tap of one tile.
  double tap(const PlanarWindowConfig& config) const {
    constexpr double kLatency = 4;
    const int64_t stride = config.window.stride.back();
    const double loads =
        stride > PlanarWindowConfig::kMaxShuffledStride ? lanes_ : likely(2 * stride - 1);
    const double vectors = likely(config.tile_vectors);
    const double filters = likely(config.tile_filters);
    return std::max({vectors * filters * step_cost(config.reduction),
                     vectors * loads * kUnalignedLoad + filters / 2, kLatency});
  }

  const Shape& shape_;
  bool is_pool_;
  int lanes_;
};

// Without its tile and chunk.
std::optional<PlanarWindowConfig> describe_anchor(const Node& anchor) {
  if (const auto* pool = anchor.as<Pool>())
    return PlanarWindowConfig{pool->window, pool->reduction};
  const auto* conv = anchor.as<Conv>();
  if (conv == nullptr) return std::nullopt;
  const Shape& weights = anchor.input(1).shape();
  if (!weights[0].is_constant() || !weights[1].is_constant()) return std::nullopt;
  if (weights[0] == 0 || weights[1] == 0) return std::nullopt;
  return PlanarWindowConfig{conv->window, Reduction::Sum, weights[1].constant(),
                            weights[0].constant() / conv->groups};
}

// Means of quantised values often lie on a tie, which the order of the sum then decides. Other
// engines add tap by tap, as the channels-last kernel does.
bool is_quantized_mean(const Fusion& fusion) {
  const auto* pool = fusion.anchor->as<Pool>();
  const auto quantizes = [](const Node& node) { return node.as<QuantizeSteps>() != nullptr; };
  return pool != nullptr && pool->reduction == Reduction::Sum &&
         std::ranges::any_of(fusion.body.nodes(), quantizes);
}

// Chunks of equal size, of about `most` pixels or fewer.
int64_t even_chunk(const Dim& width, int64_t most, int64_t tile) {
  const Dim pixels = width.is_constant() ? ceil_div(width, ceil_div(width, most)) : Dim(most);
  return round_up(pixels, tile).constant();
}

}  // namespace

std::optional<PlanarWindowConfig> choose_planar_window(const Fusion& fusion,
                                                       const Machine& machine) {
  std::optional<PlanarWindowConfig> config = describe_anchor(*fusion.anchor);
  const Dim& width = fusion.shape.back();
  if (!config || width.upper() <= 1) return std::nullopt;
  const CostModel model(fusion, machine);
  const DType dtype = fusion.anchor->output().dtype();
  const int registers = machine.vector_registers / Machine::registers_for(dtype);
  // The staged lines should stay in L1, and must in L2.
  const double column_bytes = likely(model.staged_lines(*config)) * likely(size_of(dtype));
  const double pixel_bytes = column_bytes * likely(config->window.stride.back());
  const double least_bytes =
      pixel_bytes * 8 * machine.lanes() + column_bytes * likely(config->span(1));
  if (least_bytes > likely(machine.l2_bytes / 2)) return std::nullopt;
  const auto most = std::clamp<int64_t>(machine.l1_bytes / 2 / static_cast<int64_t>(pixel_bytes), 1,
                                        kLongestChunk);

  std::optional<PlanarWindowConfig> best;
  for (int64_t filters = 1; filters <= std::min<int64_t>(config->filters, 4); ++filters) {
    for (int64_t vectors = 1; vectors <= 8 && filters * (vectors + 1) < registers; ++vectors) {
      config->tile_filters = filters;
      config->tile_vectors = vectors;
      config->chunk = even_chunk(width, most, vectors * machine.lanes());
      if (!best || model.planar(*config) < model.planar(*best)) best = config;
    }
  }
  return best;
}

bool prefers_planar_window(const Fusion& fusion, bool is_returned, const Machine& machine) {
  const std::optional<PlanarWindowConfig> config = choose_planar_window(fusion, machine);
  if (!config || is_quantized_mean(fusion)) return false;
  const CostModel model(fusion, machine);
  const View& x = fusion.anchor_input(0);
  double input = kTransposedElement * likely(x.shape[1]);
  for (const int64_t stride : config->window.stride) input *= likely(stride);
  const double result = fusion.shape[1] == 1 ? 0 : kTransposedElement * likely(fusion.shape[1]);
  // Any reader but the caller is taken to want channels-last.
  const double planar = model.planar(*config) + (x.is_contiguous(x.rank() - 1) ? 0 : input) +
                        (is_returned ? 0 : result);
  const double usual =
      model.channels_last(*config) + (x.is_contiguous(1) ? 0 : input) + (is_returned ? result : 0);
  // Where both sides of a group fill a vector, a product has quicker ways than are costed here.
  const bool is_dense = config->channels >= machine.lanes() && config->filters >= machine.lanes();
  return !is_dense && planar < usual;
}

}  // namespace kiln::cpu
