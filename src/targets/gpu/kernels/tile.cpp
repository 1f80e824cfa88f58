#include "targets/gpu/kernels/tile.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kMaxRegisters = 176;  // of a thread's 255
constexpr int kMaxShares = 16;          // of the depth: a thread holds them all to add them up
constexpr double kRegisterFile = 65536;

// The sizes that a product is likely to have.
struct Problem {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  DType dtype;
  int left_width;  // of one access, or 1 if it passes through registers an element at a time
  int right_width;
};

Problem problem_of(const Product& product, bool on_tensor_cores) {
  const auto width_of = [&](const Matrix& matrix) {
    return on_tensor_cores && !matrix.runs_along_depth ? 1 : matrix.width;
  };
  const Destination& result = product.destination;
  return {typical(result.batches),     typical(result.rows), typical(result.columns),
          typical(product.left.depth), product.dtype(),      width_of(product.left),
          width_of(product.right)};
}

int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }

int64_t step_count(const Problem& p, const Tile& tile) { return tile.steps(p.depth).constant(); }

// How many accesses each thread makes at a step.
int64_t accesses(const Problem& p, const Tile& tile) {
  return parts_of(tile.rows * tile.depth / p.left_width, tile.threads()) +
         parts_of(tile.columns * tile.depth / p.right_width, tile.threads());
}

// Roughly, those that a thread needs for its sums, and for operands on their way.
int64_t registers(const Problem& p, const Tile& tile) {
  const int64_t sums = tile.part_rows * tile.part_columns / tile.part_threads();
  const int64_t staged =
      tile.on_tensor_cores ? 0 : (tile.rows + tile.columns) * tile.depth / tile.threads();
  return (sums + staged) * std::max<int64_t>(size_of(p.dtype) / 4, 1) + 4 * accesses(p, tile);
}

bool fits(const Machine& machine, const Problem& p, const Tile& tile) {
  return tile.threads() <= std::min(machine.max_threads, 256) &&
         tile.threads() >= std::min(machine.max_threads, 64) &&
         tile.local_bytes(p.dtype) <= machine.local_bytes && tile.rows % tile.cluster == 0 &&
         tile.slices * tile.cluster <= kMaxShares &&
         tile.depth >= tile.slices * (tile.on_tensor_cores ? 16 : 8) &&
         registers(p, tile) <= kMaxRegisters;
}

// The nanoseconds for one unit of each of amounts(): in threads, on tensor cores, and in
// warpgroups. They are estimates from the rates of a Hopper GPU.
constexpr size_t kCostCount = 18;
constexpr std::array<std::array<float, 3>, kCostCount> kCosts{{
    {0.012F, 0.012F, 0.012F},
    {0.004F, 0.004F, 0.004F},
    {0.0046F, 0.00029F, 0.00017F},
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
    {600.0F, 600.0F, 600.0F},
    {50.0F, 50.0F, 50.0F},
    {0.002F, 0.002F, 0.002F},
}};

// What the busiest multiprocessor does in `rounds` groups, and what it waits for in each of their
// `waves`, which are as many groups as it holds at once.
std::array<double, kCostCount> amounts(const Machine& machine, const Problem& p, const Tile& tile) {
  const auto steps = static_cast<double>(step_count(p, tile));
  const auto local_bytes = static_cast<double>(tile.local_bytes(p.dtype));
  const double threads = tile.threads();
  const double share = static_cast<double>(p.batches * parts_of(p.rows, tile.rows)) *
                       static_cast<double>(parts_of(p.columns, tile.columns) * tile.cluster) /
                       machine.multiprocessors;
  const double rounds = std::ceil(share);
  const double held =
      std::min(static_cast<double>(machine.local_bytes) / local_bytes,
               kRegisterFile / (threads * static_cast<double>(registers(p, tile) + 32)));
  const double waves = std::ceil(rounds / std::max(std::floor(held), 1.0));

  const double area = tile.rows * tile.columns;
  const double bytes = steps * tile.depth * (tile.on_tensor_cores ? 2 : 4);  // of one row
  const double terms = area * steps * tile.depth;
  const double loads = steps * static_cast<double>(accesses(p, tile));
  const double has_cluster = tile.cluster > 1 ? 1 : 0;
  return {
      rounds * bytes * (tile.rows + tile.columns),  // fetching operands
      share * bytes * (tile.rows + tile.columns),   // the same, from the cache that all share
      rounds * terms,                               // multiplying
      rounds * bytes * tile.parts() * (tile.part_rows + tile.part_columns),  // reading local memory
      rounds * loads * threads,                      // working out addresses
      rounds * area * tile.slices,                   // adding slices
      rounds * area / tile.cluster,                  // the epilogue
      rounds * area * has_cluster,                   // reading other groups' sums
      rounds,                                        // starting a group
      waves,                                         // the first operands
      waves * steps,                                 // barriers
      waves * steps / std::max(tile.stages - 1, 1),  // later operands
      waves * terms / threads,                       // one thread's products,
      waves * loads,                                 // its loads,
      waves * area / tile.cluster / threads,         // and its epilogue
      waves * has_cluster,                           // a cluster's barriers
      waves * has_cluster * tile.cluster,            // finding room for it
      local_bytes,                                   // crowding out the next kernel
  };
}

double nanoseconds(const Machine& machine, const Problem& p, const Tile& tile) {
  const std::array<double, kCostCount> counts = amounts(machine, p, tile);
  const size_t kind = tile.in_warpgroups ? 2 : tile.on_tensor_cores ? 1 : 0;
  double total = 0;
  for (size_t i = 0; i < kCostCount; ++i) total += counts[i] * kCosts[i][kind];
  return total;
}

// A few stages hide the memory's latency. More would keep other groups off the multiprocessor.
int stage_count(const Machine& machine, const Problem& p, const Tile& tile) {
  const int64_t stage_bytes = int64_t{2} * (tile.rows + tile.columns) * tile.depth_pitch();
  const int64_t affordable =
      !machine.copies_in_background ? 2 : machine.local_bytes * 4 / 9 / stage_bytes;
  return static_cast<int>(std::clamp<int64_t>(std::min(affordable, step_count(p, tile) + 1), 2, 6));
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

std::vector<Tile> candidates(const Machine& machine, const Problem& p, bool on_tensor_cores) {
  std::vector<Tile> found;
  const auto consider = [&](Tile tile) {
    for (; tile.cluster <= machine.max_cluster; tile.cluster *= 2) {
      if (on_tensor_cores) tile.stages = stage_count(machine, p, tile);
      if (fits(machine, p, tile)) found.push_back(tile);
    }
  };
  for (Tile tile : shapes(on_tensor_cores)) {
    for (tile.depth = 8; tile.depth <= 256; tile.depth *= 2) {
      for (tile.slices = 1; tile.slices <= 16; tile.slices *= 2) consider(tile);
    }
  }
  if (on_tensor_cores && machine.matrix_unit == MatrixUnit::Warpgroup)
    std::ranges::for_each(warpgroup_shapes(), consider);
  return found;
}

}  // namespace

int64_t Tile::local_bytes(DType dtype) const {
  const int64_t operands = on_tensor_cores
                               ? int64_t{2} * stages * (rows + columns) * depth_pitch()
                               : size_of(dtype) * depth * (rows + columns + 2 * padding());
  return std::max(operands, size_of(dtype) * slices * rows * sums_pitch());
}

std::string to_string(const Tile& tile) {
  return format("{}{}x{}x{} in {}x{}{}{}",
                tile.in_warpgroups     ? "warpgroups, "
                : tile.on_tensor_cores ? "tensor cores, "
                                       : "",
                tile.rows, tile.columns, tile.depth, tile.part_rows, tile.part_columns,
                tile.slices > 1 ? format(", {} slices", tile.slices) : "",
                tile.cluster > 1 ? format(", cluster of {}", tile.cluster) : "");
}

Tile choose_tile(const Context& context, const Product& product) {
  const bool on_tensor_cores = context.uses_tensor_cores(product.dtype());
  const Problem p = problem_of(product, on_tensor_cores);
  const std::vector<Tile> tiles = candidates(context.machine, p, on_tensor_cores);
  if (tiles.empty()) fail("this device has too little local memory for a matrix product");
  return std::ranges::min(tiles, {},
                          [&](const Tile& tile) { return nanoseconds(context.machine, p, tile); });
}

}  // namespace kiln::gpu
