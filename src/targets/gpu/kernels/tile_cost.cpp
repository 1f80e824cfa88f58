#include "targets/gpu/kernels/tile_cost.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kiln::gpu {
namespace {

// The nanoseconds for one unit of each of amounts(): in threads, on tensor cores, and in
// warpgroups.
constexpr std::array kPrices = std::to_array<std::array<float, 3>>({
    {0.012F, 0.012F, 0.012F},
    {0.004F, 0.004F, 0.004F},
    {0.0046F, 0.0004F, 0.00027F},
    {0.0005F, 0.001F, 0.0005F},
    {0.055F, 0.055F, 0.055F},
    {0.05F, 0.05F, 0.05F},
    {0.07F, 0.07F, 0.07F},
    {0.05F, 0.05F, 0.05F},
    {30.0F, 30.0F, 30.0F},
    {600.0F, 600.0F, 600.0F},
    {35.0F, 35.0F, 50.0F},
    {200.0F, 300.0F, 300.0F},
    {0.5F, 0.03F, 0.01F},
    {10.0F, 10.0F, 10.0F},
    {3.0F, 3.0F, 3.0F},
    {500.0F, 500.0F, 500.0F},
    {50.0F, 50.0F, 50.0F},
    {0.002F, 0.002F, 0.002F},
});

}  // namespace

// What the busiest multiprocessor does in `rounds` groups, and what it waits for in each of their
// `waves`, which are as many groups as it holds at once.
std::vector<double> amounts(const Machine& machine, const Problem& p, const Tile& tile) {
  const auto real = [](int64_t x) { return static_cast<double>(x); };
  const double steps = real(p.steps(tile));
  const double local_bytes = real(tile.local_bytes(p.dtype));
  const double threads = tile.threads();
  const double share = real(p.batches) * std::ceil(real(p.rows) / tile.rows) *
                       std::ceil(real(p.columns) / tile.columns) * tile.cluster /
                       machine.multiprocessors;
  const double rounds = std::ceil(share);
  const double held =
      std::min(real(machine.core_local_bytes) / local_bytes,
               real(machine.core_registers) / (threads * real(registers(p, tile) + 32)));
  const double waves = std::ceil(rounds / std::max(std::floor(held), 1.0));

  const double area = tile.rows * tile.columns;
  const double bytes = steps * tile.depth * (tile.on_tensor_cores ? 2 : 4);  // of one row
  const double terms = area * steps * tile.depth;
  const double loads = steps * real(p.accesses(tile));
  const double has_cluster = tile.cluster > 1 ? 1 : 0;
  return {
      rounds * bytes * (tile.rows + tile.columns),  // fetching operands
      share * bytes * (tile.rows + tile.columns),   // the same, from the cache that all share
      rounds * terms,                               // multiplying
      rounds * bytes * tile.parts() * (tile.part_rows + tile.part_columns),  // reading local memory
      rounds * loads * threads,           // working out addresses
      rounds * real(tile.shared_sums()),  // adding slices
      rounds * area / tile.cluster,       // the epilogue
      rounds * area * has_cluster,        // sending sums to other groups
      rounds,                             // starting a group
      waves,                              // the first operands
      waves * steps,                      // barriers
      waves * std::max(steps - tile.stages, 0.0) / std::max(tile.stages - 1, 1),  // later operands
      waves * terms / threads,                // one thread's products,
      waves * loads,                          // its loads,
      waves * area / tile.cluster / threads,  // and its epilogue
      waves * has_cluster,                    // a cluster's barriers
      waves * has_cluster * tile.cluster,     // finding room for it
      local_bytes,                            // crowding out the next kernel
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
