#include "targets/gpu/kernels/tile_cost.h"

#include <algorithm>
#include <cmath>

namespace kiln::gpu {
namespace {

double real(int64_t x) { return static_cast<double>(x); }

// How a product's groups fill a device.
struct Occupancy {
  double share;   // of the groups, for each multiprocessor
  double rounds;  // groups of the busiest
  double held;    // groups that one holds at once
  double waves;   // of as many as that
};

Occupancy occupancy_of(const Machine& machine, const Problem& p, const Tile& tile) {
  constexpr double kMaxThreads = 2048;
  const double groups = real(p.batches) * std::ceil(real(p.rows) / tile.rows) *
                        std::ceil(real(p.columns) / tile.columns) * tile.cluster;
  // A cluster lies within one part of the chip, and large ones leave some multiprocessors over.
  const double rounds = std::ceil(groups / machine.multiprocessors / (tile.cluster > 2 ? 0.91 : 1));
  const double by_memory = real(machine.core_local_bytes) / real(tile.local_bytes(p.dtype));
  const double by_registers = real(machine.core_registers) / real(registers(p, tile) + 32);
  const double held = std::max(
      std::floor(std::min(by_memory, std::min(by_registers, kMaxThreads) / tile.threads())), 1.0);
  // Groups end at different times, so a last wave that is not full costs less than a full one.
  return {groups / machine.multiprocessors, rounds, held,
          (std::ceil(rounds / held) + std::max(rounds / held, 1.0)) / 2};
}

}  // namespace

// What the busiest multiprocessor does in its groups, and what it waits for in each of their waves.
std::vector<Cost> costs(const Machine& machine, const Problem& p, const Tile& tile) {
  const auto [share, rounds, held, waves] = occupancy_of(machine, p, tile);
  const double steps = real(p.steps(tile));
  const double threads = tile.threads();
  const double area = tile.rows * tile.columns;
  const double depth = steps * tile.depth;
  const double element_bytes = tile.on_tensor_cores ? 2 : 4;
  const double fetched =
      element_bytes * std::min(depth, real(p.depth) / tile.cluster) *
      real(std::min<int64_t>(tile.rows, p.rows) + std::min<int64_t>(tile.columns, p.columns));
  const double loads = steps * real(p.accesses(tile));
  const double taps = p.taps > 1 ? depth * tile.rows / p.left_width / threads : 0;
  const double scalars = p.left_width == 1 ? depth * tile.rows / threads : 0;
  const double stored = area / tile.cluster / threads;
  const double later_steps = std::max(steps - tile.stages, 0.0);
  const double is_shared = tile.shares() > 1 ? 1 : 0;
  const double has_cluster = tile.cluster > 1 ? 1 : 0;
  const double overlaps = machine.overlaps_kernels ? 1 : 0;
  const double read_locally =
      element_bytes * depth * tile.parts() * (tile.part_rows + tile.part_columns);
  const double bytes_of_row =
      element_bytes * real(p.depth / p.taps) + real(p.columns * p.bytes_per_sum);
  return {
      // Fetching operands
      {{0.012F, 0.012F, 0.012F}, rounds * fetched},
      // The same, from the cache that all share
      {{0.004F, 0.004F, 0.004F}, share * fetched},
      // Multiplying
      {{0.0046F, 0.0004F, 0.00027F}, rounds * area * depth},
      // Reading local memory
      {{0.0005F, 0.001F, 0.0005F}, rounds * read_locally},
      // Working out addresses
      {{0.03F, 0.03F, 0.03F}, rounds * threads * loads},
      // Those of a window
      {{0.03F, 0.03F, 0.03F}, rounds * threads * taps},
      // Passing elements through registers
      {{0.03F, 0.03F, 0.03F}, rounds * threads * scalars},
      // Adding shares
      {{0.05F, 0.05F, 0.05F}, rounds * real(tile.shared_sums())},
      // Sending them to other groups
      {{0.05F, 0.05F, 0.05F}, rounds * area * tile.slices * has_cluster},
      // The epilogue's stores
      {{0.03F, 0.03F, 0.03F}, rounds * threads * stored},
      // Its arithmetic
      {{0.004F, 0.004F, 0.004F}, rounds * threads * stored * p.operations},
      // Starting a group
      {{30.0F, 30.0F, 30.0F}, rounds},
      // Starting its threads
      {{0.1F, 0.1F, 0.1F}, rounds * threads},
      // Waiting for the first operands
      {{600.0F, 600.0F, 600.0F}, waves},
      // For barriers
      {{35.0F, 35.0F, 50.0F}, waves * steps},
      // For later operands
      {{200.0F, 300.0F, 300.0F}, waves * later_steps / std::max(tile.stages - 1, 1)},
      // For products that overlap nothing
      {{0.0F, 0.0F, 30.0F}, waves * later_steps * (tile.stages < 4 ? 1 : 0)},
      // For one thread's products
      {{0.5F, 0.03F, 0.01F}, waves * area * depth / threads},
      // For their chain
      {{5.0F, 5.0F, 0.0F}, waves * depth / tile.slices / kFragment},
      // For its loads
      {{6.0F, 6.0F, 6.0F}, waves * loads},
      // For those of a window
      {{4.0F, 4.0F, 4.0F}, waves * taps},
      // For those through registers
      {{5.0F, 5.0F, 5.0F}, waves * scalars},
      // For its stores
      {{2.0F, 2.0F, 2.0F}, waves * stored * p.bytes_per_sum / 2},
      // For its arithmetic
      {{0.3F, 0.3F, 0.3F}, waves * stored * p.operations},
      // For shares to arrive
      {{60.0F, 60.0F, 60.0F}, waves * is_shared},
      // For one thread to add them
      {{2.0F, 2.0F, 2.0F}, waves * is_shared * stored * tile.shares()},
      // For a cluster's barriers
      {{400.0F, 400.0F, 400.0F}, waves * has_cluster},
      // For room for a cluster
      {{40.0F, 40.0F, 40.0F}, waves * has_cluster * tile.cluster},
      // Crowding the next kernel out of local memory
      {{0.001F, 0.001F, 0.001F}, overlaps * real(tile.local_bytes(p.dtype))},
      // Out of part of a multiprocessor
      {{100.0F, 100.0F, 100.0F}, overlaps * std::min(rounds / held, 1.0)},
      // Out of all of it
      {{100.0F, 100.0F, 100.0F}, 2 * rounds > held ? overlaps : 0},
      // Fetching its own code
      {{1.0F, 1.0F, 1.0F}, real(p.accesses(tile)) * tile.stages},
      // The memory's work, in any tile
      {{0.0F, 0.0F, 0.0F}, real(p.batches * p.rows) * bytes_of_row},
      // Starting at all
      {{0.0F, 0.0F, 0.0F}, 1},
  };
}

double nanoseconds(const Machine& machine, const Problem& p, const Tile& tile) {
  const size_t kind = tile.in_warpgroups ? 2 : tile.on_tensor_cores ? 1 : 0;
  double total = 0;
  for (const auto& [prices, amount] : costs(machine, p, tile)) total += prices[kind] * amount;
  return total;
}

}  // namespace kiln::gpu
