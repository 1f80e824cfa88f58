#include <algorithm>

#include "ops/attention.h"
#include "targets/cpu/kernels/attention/attention.h"

namespace kiln::cpu {
namespace {

// These shape the order of sums, so they must not depend on the number of threads.
constexpr int64_t kWantedRegions = 16;
constexpr int64_t kMinKeysInChunk = 128;
constexpr int64_t kMaxPanels = 8;

TileShape best_tile(const Dim& queries, const Machine& machine) {
  constexpr int64_t kRows = 192;  // which every height divides
  constexpr int64_t kLongPrompt = 960;
  const std::vector<TileShape> tiles = machine.vector_registers >= 32
                                           ? std::vector<TileShape>{{8, 3}, {8, 2}, {6, 4}, {8, 1}}
                                           : std::vector<TileShape>{{4, 3}, {6, 2}, {8, 1}};
  const Dim count = queries.is_constant() ? queries : kLongPrompt;
  return std::ranges::min(tiles, {}, [&](TileShape tile) {
    return cycles_for(machine, tile, kRows,
                      round_up(count, int64_t{tile.vectors} * machine.lanes()));
  });
}

Dim clamp(const Dim& x, const Dim& low, const Dim& high) { return max(min(x, high), low); }

}  // namespace

AttentionChoice choose_attention(const Node& anchor, const Machine& machine) {
  const Shape& shape = anchor.output().shape();
  const Shape& keys = anchor.input(Attention::kKeys).shape();
  const Dim& queries = shape[2];
  const TileShape tile = best_tile(queries, machine);
  const int64_t width = int64_t{tile.vectors} * machine.lanes();
  // A query on its own takes about three times as long as one lane of a panel.
  const Dim few = queries * clamp(width / 3 + 1 - queries, 0, 1);
  const Dim all_panels = shape[0] * shape[1] * ceil_div(queries, width);
  const Dim chunks = clamp(ceil_div(kWantedRegions, max(shape[0] * keys[1] * queries, 1)), 1,
                           ceil_div(keys[2], kMinKeysInChunk));
  return {{tile, queries - few, clamp(floor_div(all_panels, kWantedRegions), 1, kMaxPanels)},
          {shape[0], shape[1], few, chunks, shape[3] + 2}};
}

}  // namespace kiln::cpu
