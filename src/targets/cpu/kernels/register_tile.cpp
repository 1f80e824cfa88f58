#include "targets/cpu/kernels/register_tile.h"

#include <algorithm>
#include <limits>

namespace kiln::cpu {
namespace {

// Each row's address takes a general register, and x86 has few.
constexpr int kMostRows = 10;
constexpr int kMostVectors = 8;

// For one step of the depth, on a core that starts two multiply-adds and two loads in a cycle,
// and finishes a multiply-add in four.
double cycles(TileShape tile) {
  const double bound =
      std::max({tile.rows * tile.vectors / 2.0, (tile.rows + tile.vectors) / 2.0, 4.0});
  // Loads are never quite free, least of all those of the panel, which often comes from L2.
  return bound + 0.03 * tile.rows + 0.09 * tile.vectors;
}

bool fits(TileShape tile, int registers) {
  // A single row uses each vector of the panel once, so that needs no register.
  return tile.rows * tile.vectors + (tile.rows > 1 ? tile.vectors : 0) + 1 <= registers;
}

}  // namespace

TileShape choose_tile(const Machine& machine, DType dtype, const Dim& rows, const Dim& columns) {
  // An integer product needs a register between the multiplication and the addition.
  const int registers =
      machine.vector_registers / Machine::registers_for(dtype) - (is_float(dtype) ? 0 : 1);
  const int64_t row_count = std::max<int64_t>(typical(rows), 1);
  const int64_t vector_count = std::max<int64_t>(typical(ceil_div(columns, machine.lanes())), 1);
  TileShape best{1, 1};
  double least = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= std::min<int64_t>(kMostVectors, vector_count); ++vectors) {
    for (TileShape tile{1, vectors}; tile.rows <= kMostRows && fits(tile, registers); ++tile.rows) {
      const int left_over = static_cast<int>(vector_count % vectors);
      const int64_t whole_panels = vector_count / vectors;
      const int64_t tiles = (row_count + tile.rows - 1) / tile.rows;
      const double total =
          static_cast<double>(tiles) * (static_cast<double>(whole_panels) * cycles(tile) +
                                        (left_over > 0 ? cycles({tile.rows, left_over}) : 0));
      if (total < least) {
        least = total;
        best = tile;
      }
    }
  }
  return best;
}

RegisterTile::RegisterTile(Kernel& kernel, DType dtype, TileShape shape)
    : k_(kernel), dtype_(dtype), sums_(shape.rows) {
  for (std::vector<Var>& row : sums_) {
    for (int i = 0; i < shape.vectors; ++i) {
      row.emplace_back(k_.typed(0, dtype, k_.machine().lanes()));
    }
  }
}

void RegisterTile::prefetch_ahead(Val start, Val step) {
  ahead_.emplace(start);
  ahead_step_ = step;
}

void RegisterTile::step(const std::vector<Val>& rows, Val row_offset, Val panel) {
  const int width = k_.machine().lanes();
  std::vector<Val> right(sums_[0].size());
  for (size_t v = 0; v < right.size(); ++v) {
    right[v] = k_.load(dtype_, panel + static_cast<int64_t>(v) * width * size_of(dtype_), {width});
  }
  for (size_t r = 0; r < sums_.size(); ++r) {
    const Val left = splat(k_.load(dtype_, rows[r] + row_offset), width);
    for (size_t v = 0; v < right.size(); ++v) {
      sums_[r][v].set(multiply_add(left, right[v], sums_[r][v].get()));
    }
  }
  k_.keep_order();
}

void RegisterTile::accumulate(const std::vector<Val>& rows, Val panel, int64_t panel_stride,
                              const Dim& depth) {
  const int64_t bytes = size_of(dtype_);
  const Var cursor(panel);
  const auto steps = [&](Val offset, int64_t count) {
    const Val start = cursor.get();
    for (int64_t i = 0; i < count; ++i) step(rows, offset + i * bytes, start + i * panel_stride);
    cursor.set(start + count * panel_stride);
  };
  const Dim left_over = floor_mod(depth, kUnroll);
  const Val whole = k_.size((depth - left_over) * bytes);
  k_.loop(0, whole, kUnroll * bytes, [&](Val offset) {
    if (ahead_) {
      k_.prefetch_to_l2(ahead_->get());
      ahead_->set(ahead_->get() + ahead_step_);
    }
    steps(offset, kUnroll);
  });
  if (left_over.is_constant()) return steps(whole, left_over.constant());
  k_.loop(whole, k_.size(depth * bytes), bytes, [&](Val offset) { steps(offset, 1); });
}

std::vector<std::vector<Val>> RegisterTile::values() const {
  std::vector<std::vector<Val>> result(sums_.size());
  for (size_t r = 0; r < sums_.size(); ++r) {
    for (const Var& sum : sums_[r]) result[r].push_back(sum.get());
  }
  return result;
}

}  // namespace kiln::cpu
