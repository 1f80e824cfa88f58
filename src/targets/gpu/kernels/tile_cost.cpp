#include "targets/gpu/kernels/tile_cost.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kiln::gpu {
namespace {

// The nanoseconds for one unit of each of amounts(): in threads, on tensor cores, and in
// warpgroups.
constexpr std::array kPrices = std::to_array<std::array<float, 3>>({
    {0.012F, 0.012F, 0.012F},   {0.004F, 0.004F, 0.004F}, {0.0046F, 0.0004F, 0.00027F},
    {0.0005F, 0.001F, 0.0005F}, {0.03F, 0.03F, 0.03F},    {0.03F, 0.03F, 0.03F},
    {0.03F, 0.03F, 0.03F},      {0.05F, 0.05F, 0.05F},    {0.05F, 0.05F, 0.05F},
    {0.03F, 0.03F, 0.03F},      {0.004F, 0.004F, 0.004F}, {30.0F, 30.0F, 30.0F},
    {0.1F, 0.1F, 0.1F},         {600.0F, 600.0F, 600.0F}, {35.0F, 35.0F, 50.0F},
    {200.0F, 300.0F, 300.0F},   {0.0F, 0.0F, 30.0F},      {0.5F, 0.03F, 0.01F},
    {5.0F, 5.0F, 0.0F},         {6.0F, 6.0F, 6.0F},       {4.0F, 4.0F, 4.0F},
    {5.0F, 5.0F, 5.0F},         {2.0F, 2.0F, 2.0F},       {0.3F, 0.3F, 0.3F},
    {60.0F, 60.0F, 60.0F},      {2.0F, 2.0F, 2.0F},       {400.0F, 400.0F, 400.0F},
    {40.0F, 40.0F, 40.0F},      {0.001F, 0.001F, 0.001F}, {100.0F, 100.0F, 100.0F},
    {100.0F, 100.0F, 100.0F},   {1.0F, 1.0F, 1.0F},       {0.0F, 0.0F, 0.0F},
    {0.0F, 0.0F, 0.0F},
});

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
std::vector<double> amounts(const Machine& machine, const Problem& p, const Tile& tile) {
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
  return {
      rounds * fetched,       // fetching operands
      share * fetched,        // the same, from the cache that all share
      rounds * area * depth,  // multiplying
      rounds * element_bytes * depth * tile.parts() *
          (tile.part_rows + tile.part_columns),            // reading local memory
      rounds * threads * loads,                            // working out addresses,
      rounds * threads * taps,                             // those of a window,
      rounds * threads * scalars,                          // and passing elements through registers
      rounds * real(tile.shared_sums()),                   // adding shares
      rounds * area * tile.slices * has_cluster,           // sending them to other groups
      rounds * threads * stored,                           // the epilogue's stores,
      rounds * threads * stored * p.operations,            // and its arithmetic
      rounds,                                              // starting a group,
      rounds * threads,                                    // and its threads
      waves,                                               // the first operands
      waves * steps,                                       // barriers
      waves * later_steps / std::max(tile.stages - 1, 1),  // later operands
      waves * later_steps * (tile.stages < 4 ? 1 : 0),     // products that overlap nothing
      waves * area * depth / threads,                      // one thread's products,
      waves * depth / tile.slices / kFragment,             // their chain,
      waves * loads,                                       // its loads,
      waves * taps,                                        // of a window,
      waves * scalars,                                     // through registers,
      waves * stored * p.bytes_per_sum / 2,                // its stores,
      waves * stored * p.operations,                       // and its arithmetic
      waves * is_shared,                                   // adding shares,
      waves * is_shared * stored * tile.shares(),          // in one thread
      waves * has_cluster,                                 // a cluster's barriers
      waves * has_cluster * tile.cluster,                  // finding room for it
      real(tile.local_bytes(p.dtype)),                     // crowding out the next kernel,
      std::min(rounds / held, 1.0),                        // in part,
      2 * rounds > held ? 1.0 : 0.0,                       // or wholly
      real(p.accesses(tile)) * tile.stages,                // fetching its own code
      real(p.batches * p.rows) *
          (element_bytes * real(p.depth / p.taps) +
           real(p.columns * p.bytes_per_sum)),  // the memory's part, in any tile
      1,
  };
}

double nanoseconds(const Machine& machine, const Problem& p, const Tile& tile) {
  const std::vector<double> counts = amounts(machine, p, tile);
  const size_t kind = tile.in_warpgroups ? 2 : tile.on_tensor_cores ? 1 : 0;
  double total = 0;
  for (size_t i = 0; i < counts.size(); ++i) total += counts[i] * kPrices.at(i)[kind];
  return total;
}

}  // namespace kiln::gpu
