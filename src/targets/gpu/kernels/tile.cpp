#include "targets/gpu/kernels/tile.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace kiln::gpu {
namespace {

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

// So many that the sums and the operands on their way would not fit a thread's registers.
bool is_crowded(const Problem& p, const Tile& tile) {
  const int64_t sums = tile.part_rows * tile.part_columns / tile.part_threads();
  const int64_t staged =
      tile.on_tensor_cores ? 0 : (tile.rows + tile.columns) * tile.depth / tile.threads();
  return (sums + staged) * std::max<int64_t>(size_of(p.dtype) / 4, 1) + 4 * accesses(p, tile) > 176;
}

bool fits(const Machine& machine, const Problem& p, const Tile& tile) {
  return tile.threads() <= std::min(machine.most_threads, 256) &&
         tile.threads() >= std::min(machine.most_threads, 64) &&
         tile.local_bytes(p.dtype) <= machine.local_bytes && tile.rows % tile.cluster == 0 &&
         tile.depth >= tile.slices * (tile.on_tensor_cores ? 16 : 8) && !is_crowded(p, tile);
}

// Roughly, the cycles that the busiest multiprocessor takes.
double cycles(const Machine& machine, const Problem& p, const Tile& tile) {
  const auto steps = static_cast<double>(step_count(p, tile));
  const double groups = static_cast<double>(p.batches * parts_of(p.rows, tile.rows)) *
                        static_cast<double>(parts_of(p.columns, tile.columns) * tile.cluster);
  const double rounds = std::ceil(groups / machine.multiprocessors);
  const double warps = static_cast<double>(tile.threads()) / kWarp;
  const double area = tile.rows * tile.columns;
  const double element_bytes = tile.on_tensor_cores ? 2 : 4;

  const double fetching = (tile.rows + tile.columns) * tile.depth * element_bytes / 48;
  const double rereading = tile.parts() * (tile.part_rows + tile.part_columns) * tile.depth *
                           element_bytes / (tile.on_tensor_cores ? 128 : 256);
  const double multiplying = area * tile.depth /
                             (tile.in_warpgroups     ? 3500
                              : tile.on_tensor_cores ? 2048
                                                     : 128);
  const double addressing = static_cast<double>(accesses(p, tile)) * 12 * warps / 4;
  const double step = std::max({fetching, rereading, multiplying + addressing});
  const double finishing = area * (tile.slices / 12.0 + 0.12 / tile.cluster);
  const double busy = steps * step + finishing;

  // With few warps, a multiprocessor also waits: for barriers, and for memory.
  const double resident = std::clamp(std::floor(static_cast<double>(machine.local_bytes) /
                                                static_cast<double>(tile.local_bytes(p.dtype))),
                                     1.0, 16 / warps);
  const double waiting = steps * (60 + 500.0 / std::max(tile.stages - 1, 1)) + 1000 +
                         (tile.cluster > 1 ? 700 : 0) + busy * 2 / warps;
  return rounds * busy + std::ceil(rounds / resident) * waiting;
}

// A few stages hide the memory's latency. More would keep other groups off the multiprocessor.
int stage_count(const Machine& machine, const Problem& p, const Tile& tile) {
  const int64_t stage_bytes = int64_t{2} * (tile.rows + tile.columns) * tile.depth_pitch();
  const int64_t affordable =
      machine.architecture < 80 ? 2 : machine.local_bytes * 4 / 9 / stage_bytes;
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
    for (; tile.cluster <= (machine.architecture >= 90 ? 8 : 1); tile.cluster *= 2) {
      if (on_tensor_cores) tile.stages = stage_count(machine, p, tile);
      if (fits(machine, p, tile)) found.push_back(tile);
    }
  };
  for (Tile tile : shapes(on_tensor_cores)) {
    for (tile.depth = 8; tile.depth <= 256; tile.depth *= 2) {
      for (tile.slices = 1; tile.slices <= 16; tile.slices *= 2) consider(tile);
    }
  }
  if (on_tensor_cores && machine.architecture == 90)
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
  const bool on_tensor_cores = context.has_tensor_cores() && product.dtype() == DType::F32;
  const Problem p = problem_of(product, on_tensor_cores);
  const std::vector<Tile> tiles = candidates(context.machine, p, on_tensor_cores);
  if (tiles.empty()) fail("this device has too little local memory for a matrix product");
  return std::ranges::min(tiles, {},
                          [&](const Tile& tile) { return cycles(context.machine, p, tile); });
}

}  // namespace kiln::gpu
