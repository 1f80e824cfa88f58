#include "targets/gpu/kernels/tile.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "base/format.h"
#include "ops/pointwise.h"
#include "targets/gpu/kernels/tile_cost.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMaxRegisters = 176;  // of a thread's 255
constexpr int kMaxShares = 16;          // of the depth: a thread holds them all to add them up

int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }

int operations_of(const Fusion& fusion) {
  int count = 0;
  for (const Node& node : fusion.body.nodes()) {
    const auto* op = node.as<Pointwise>();
    if (op == nullptr) continue;
    const bool is_cheap = op->fn == Fn::Add || op->fn == Fn::Sub || op->fn == Fn::Mul ||
                          op->fn == Fn::Max || op->fn == Fn::Min;
    count += is_cheap ? 1 : op->fn == Fn::Sigmoid ? 6 : 20;
  }
  return count;
}

int bytes_per_sum(const Destination& result) {
  int64_t bytes = 0;
  for (const View& view : result.fusion.streams()) {
    if (element_count(view.shape) == element_count(result.fusion.shape))
      bytes += size_of(view.dtype());
  }
  return static_cast<int>(bytes);
}

}  // namespace

int64_t registers(const Problem& p, const Tile& tile) {
  const int64_t sums = tile.part_rows * tile.part_columns / tile.part_threads();
  const auto staged_of = [&](int rows, int width) {
    return parts_of(rows * tile.depth / width, tile.threads()) * width;  // in whole accesses
  };
  const int64_t staged = tile.on_tensor_cores ? 0
                                              : staged_of(tile.rows, p.left_width) +
                                                    staged_of(tile.columns, p.right_width);
  return (sums + staged) * std::max<int64_t>(size_of(p.dtype) / 4, 1) + 4 * p.accesses(tile);
}

namespace {

// A small epilogue loads its operands before the main loop, which must then leave them be.
int held_for_epilogue(const Problem& p, const Tile& tile) {
  const int results = tile.rows * tile.columns / tile.cluster / tile.threads();
  return results <= Epilogue::kElementsAtOnce ? results * (p.bytes_per_sum / 4) : 0;
}

// Without offsets, compilers keep the address of each run of 4 that a step reads from local memory.
int held_addresses(const Machine& machine, const Tile& tile) {
  if (machine.has_address_offsets) return 0;
  return tile.depth / tile.slices * (tile.part_rows + tile.part_columns) / 4;
}

// Whether several of its groups can run on a core at once, and none spills.
bool leaves_room(const Machine& machine, const Problem& p, const Tile& tile) {
  const int groups = tile.on_tensor_cores ? kFewestGroupsPerCore : kUsualGroupsPerCore;
  // For indices, and the operands in use.
  const int others =
      tile.on_tensor_cores ? 32 : 48 + held_for_epilogue(p, tile) + held_addresses(machine, tile);
  // OpenCL C has no launch bounds, so its compilers may take more than the share that is meant.
  const int sharers =
      machine.language == Language::Cuda ? kFewestGroupsPerCore : kUsualGroupsPerCore;
  const int64_t budget = machine.registers_for(sharers, tile.threads()) - others;
  return tile.local_bytes(p.dtype) <= machine.local_bytes_for(groups) &&
         registers(p, tile) <= std::min(budget, kMaxRegisters);
}

bool fits(const Machine& machine, const Problem& p, const Tile& tile) {
  const auto most = static_cast<int>(std::bit_floor<unsigned>(std::min(machine.max_threads, 256)));
  return tile.threads() <= most && tile.threads() >= std::min(most, 64) &&
         tile.rows % tile.cluster == 0 && tile.shares() <= kMaxShares &&
         tile.depth >= tile.slices * (tile.on_tensor_cores ? 16 : 8) &&
         leaves_room(machine, p, tile);
}

// For a device so small that no tile fits: it keeps to the device's limits, and to nothing more.
Tile last_resort(const Machine& machine, DType dtype) {
  Tile tile{false, 32, 32, 8, 4, 4};
  while (tile.threads() > 1 &&
         (tile.threads() > machine.max_threads || tile.local_bytes(dtype) > machine.local_bytes)) {
    (tile.rows >= tile.columns ? tile.rows : tile.columns) /= 2;
  }
  return tile;
}

// Whether a smaller tile would do the same work.
bool is_oversized(const Problem& p, const Tile& tile) {
  return (tile.rows > 64 && tile.rows >= 2 * p.rows) ||
         (tile.columns > 32 && tile.columns >= 2 * p.columns) ||
         (tile.depth > 64 && tile.depth >= 2 * p.depth) ||
         (tile.cluster > 1 && tile.depth * tile.cluster >= 2 * p.depth);
}

// More stages hide more of the memory's latency, but keep other groups off the multiprocessor.
std::vector<int> stage_counts(const Machine& machine, const Problem& p, const Tile& tile) {
  if (!tile.on_tensor_cores) return {1};
  const int64_t enough = std::max<int64_t>(p.steps(tile), p.is_depth_fixed ? 1 : 2);
  std::vector<int> counts;
  for (const int count : {2, 3, 4, 6, 9}) {
    counts.push_back(static_cast<int>(std::min<int64_t>(count, enough)));
    if (count >= enough || !machine.copies_in_background) break;
  }
  return counts;
}

std::vector<Tile> shapes(bool on_tensor_cores) {
  std::vector<Tile> found;
  const auto heights = on_tensor_cores ? std::vector{16, 32, 64} : std::vector{4, 8};
  const auto widths = on_tensor_cores ? std::vector{16, 32, 48, 64, 80} : std::vector{4, 8};
  const auto counts = on_tensor_cores ? std::vector{1, 2, 4} : std::vector{2, 4, 8, 16, 32};
  for (const int height : heights) {
    for (const int width : widths) {
      for (const int down : counts) {
        for (const int across : counts) {
          found.push_back({on_tensor_cores, height * down, width * across, 0, height, width});
        }
      }
    }
  }
  return found;
}

std::vector<Tile> warpgroup_shapes() {
  std::vector<Tile> found;
  for (const int width : {16, 32, 48, 64, 80, 96, 128, 192, 256}) {
    for (const auto& [down, across] : {std::pair(1, 1), {2, 1}, {1, 2}}) {
      found.push_back({true, 64 * down, width * across, kSwizzledPitch, 64, width});
      found.back().in_warpgroups = true;
    }
  }
  return found;
}

}  // namespace

int64_t Problem::steps(const Tile& tile) const {
  return parts_of(depth, int64_t{tile.depth} * tile.cluster);
}

int64_t Problem::accesses(const Tile& tile) const {
  return parts_of(tile.rows * tile.depth / left_width, tile.threads()) +
         parts_of(tile.columns * tile.depth / right_width, tile.threads());
}

Problem problem_of(const Context& context, const Product& product) {
  const bool on_tensor_cores = context.uses_tensor_cores(product.dtype());
  const auto width_of = [&](const Matrix& matrix) {
    return on_tensor_cores && !matrix.runs_along_depth ? 1 : matrix.width;
  };
  const Destination& result = product.destination;
  const Conv* conv = result.fusion.anchor->as<Conv>();
  return {on_tensor_cores,
          product.dtype(),
          typical(result.batches),
          typical(result.rows),
          typical(result.columns),
          typical(product.left.depth),
          width_of(product.left),
          width_of(product.right),
          conv != nullptr ? element_count(conv->window.size) : 1,
          operations_of(result.fusion),
          bytes_per_sum(result),
          product.left.depth.is_constant(),
          product.right.packed ? product.right.packed->bits : 0};
}

std::string layer_name(const Machine& machine, const Problem& p) {
  return format(
      "{}x{}x{}x{} by {} and {}, {} taps, {} operations on {} bytes, in {}{} on {} cores of {} for "
      "{}",
      p.batches, p.rows, p.columns, p.depth, p.left_width, p.right_width, p.taps, p.operations,
      p.bytes_per_sum, p.on_tensor_cores ? "f16" : name(p.dtype),
      p.packed_bits > 0 ? format(" from {} bits", p.packed_bits) : "", machine.multiprocessors,
      machine.local_bytes, machine.language == Language::Cuda ? "cuda" : "opencl");
}

std::vector<Tile> candidates(const Machine& machine, const Problem& p) {
  std::vector<Tile> found;
  const auto consider = [&](Tile tile) {
    if (tile.threads() > machine.max_threads) return;
    for (; tile.cluster <= machine.max_cluster && !is_oversized(p, tile); tile.cluster *= 2) {
      for (const int stages : stage_counts(machine, p, tile)) {
        tile.stages = stages;
        if (fits(machine, p, tile)) found.push_back(tile);
      }
    }
  };
  for (Tile tile : shapes(p.on_tensor_cores)) {
    for (tile.depth = 8; tile.depth <= 256; tile.depth *= 2) {
      for (tile.slices = 1; tile.slices <= 16; tile.slices *= 2) consider(tile);
    }
  }
  if (p.on_tensor_cores && machine.matrix_unit == MatrixUnit::Warpgroup)
    std::ranges::for_each(warpgroup_shapes(), consider);
  if (found.empty()) found.push_back(last_resort(machine, p.dtype));
  return found;
}

int64_t Tile::local_bytes(DType dtype) const {
  const int64_t operands = on_tensor_cores
                               ? int64_t{2} * stages * (rows + columns) * depth_pitch()
                               : size_of(dtype) * depth * (rows + columns + 2 * padding());
  const int64_t sums = size_of(dtype) * shared_sums();
  return cluster > 1 ? operands + sums : std::max(operands, sums);
}

std::string to_string(const Tile& tile) {
  return format("{}{}x{}x{} in {}x{}{}{}{}",
                tile.in_warpgroups     ? "warpgroups, "
                : tile.on_tensor_cores ? "tensor cores, "
                                       : "",
                tile.rows, tile.columns, tile.depth, tile.part_rows, tile.part_columns,
                tile.stages > 1 ? format(", {} stages", tile.stages) : "",
                tile.slices > 1 ? format(", {} slices", tile.slices) : "",
                tile.cluster > 1 ? format(", cluster of {}", tile.cluster) : "");
}

std::vector<Tile> ranked_tiles(const Machine& machine, const Problem& p) {
  std::multimap<double, Tile> by_cost;
  for (const Tile& tile : candidates(machine, p))
    by_cost.emplace(nanoseconds(machine, p, tile), tile);
  std::vector<Tile> tiles;
  std::vector<Tile> variants;
  std::set<std::tuple<int, int, int, bool>> seen;
  for (const auto& [cost, tile] : by_cost) {
    const bool is_new =
        seen.emplace(tile.rows, tile.columns, tile.cluster, tile.in_warpgroups).second;
    (is_new ? tiles : variants).push_back(tile);
  }
  tiles.insert(tiles.end(), variants.begin(), variants.end());
  return tiles;
}

Tile choose_tile(const Context& context, const Problem& p) {
  if (!context.tuning) {
    const std::vector<Tile> tiles = candidates(context.machine, p);
    std::vector<double> times(tiles.size());
    std::ranges::transform(tiles, times.begin(),
                           [&](const Tile& tile) { return nanoseconds(context.machine, p, tile); });
    return tiles[std::ranges::min_element(times) - times.begin()];
  }
  const std::vector<Tile> tiles = ranked_tiles(context.machine, p);
  std::vector<std::string> configs(tiles.size());
  std::ranges::transform(tiles, configs.begin(), [](const Tile& tile) { return to_string(tile); });
  return tiles[context.tuning(layer_name(context.machine, p), configs).value_or(0)];
}

}  // namespace kiln::gpu
