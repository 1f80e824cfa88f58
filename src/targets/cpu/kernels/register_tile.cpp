#include "targets/cpu/kernels/register_tile.h"

#include <algorithm>

#include "targets/cpu/code/narrow.h"

namespace kiln::cpu {
namespace {

// Each row's address takes a general register, and x86 has few.
constexpr int kMaxRows = 8;
constexpr int kMaxVectors = 8;

// Two multiply-adds start in a cycle, and each takes four.
constexpr int kSumsInFlight = 8;

int sets_of_sums(TileShape tile) {
  return std::clamp(kSumsInFlight / (tile.rows * tile.vectors), 1, RegisterTile::kUnroll);
}

// For one step of the depth, on a core that also starts two loads in a cycle.
double cycles(TileShape tile) {
  const double bound = std::max(
      {tile.rows * tile.vectors / 2.0, (tile.rows + tile.vectors) / 2.0, 4.0 / sets_of_sums(tile)});
  // Loads are never quite free, least of all those of the panel, which often comes from L2.
  return bound + 0.03 * tile.rows + 0.09 * tile.vectors + 0.02;
}

bool fits(TileShape tile, int registers) {
  // A single row uses each vector of the panel once, so that needs no register.
  return tile.rows * tile.vectors + (tile.rows > 1 ? tile.vectors : 0) + 1 <= registers;
}

int64_t typical_count(const Dim& size, int64_t each) {
  return std::max<int64_t>(typical(ceil_div(size, each)), 1);
}

}  // namespace

double cycles_for(const Machine& machine, TileShape tile, const Dim& rows, const Dim& columns) {
  const int64_t vectors = typical_count(columns, machine.lanes());
  const int64_t whole_panels = vectors / tile.vectors;
  const int left_over = static_cast<int>(vectors % tile.vectors);
  return static_cast<double>(typical_count(rows, tile.rows)) *
         (static_cast<double>(whole_panels) * cycles(tile) +
          (left_over > 0 ? cycles({tile.rows, left_over}) : 0));
}

std::vector<TileShape> rank_tiles(const Machine& machine, DType dtype, const Dim& rows,
                                  const Dim& columns) {
  // An integer product needs a register between the multiplication and the addition.
  const int registers =
      machine.vector_registers / Machine::registers_for(dtype) - (is_float(dtype) ? 0 : 1);
  const Dim row_count = typical(rows);
  const Dim column_count = typical(columns);
  const int64_t max_vectors =
      std::min<int64_t>(kMaxVectors, typical_count(columns, machine.lanes()));
  const auto cost = [&](TileShape tile) {
    return std::pair(cycles_for(machine, tile, row_count, column_count), tile.vectors);
  };
  std::vector<TileShape> ranking;
  for (int vectors = 1; vectors <= max_vectors && fits({1, vectors}, registers); ++vectors) {
    TileShape& best = ranking.emplace_back(TileShape{1, vectors});
    for (TileShape tile = best; tile.rows <= kMaxRows && fits(tile, registers); ++tile.rows) {
      if (cost(tile) < cost(best)) best = tile;
    }
  }
  std::ranges::sort(ranking, {}, cost);
  return ranking;
}

Dim even_block_tiles(const Dim& rows, int tile_rows, int64_t max_tiles) {
  const Dim tiles = ceil_div(rows, tile_rows);
  return max(ceil_div(tiles, max(ceil_div(tiles, max_tiles), 1)), 1);
}

TileVars tile_vars(int rows, int vectors, const std::function<Val(int row, int vector)>& initial) {
  TileVars all(rows);
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < vectors; ++v) all[r].emplace_back(initial(r, v));
  }
  return all;
}

TileValues tile_values(TileShape shape, const std::function<Val(int row, int vector)>& value) {
  TileValues all(shape.rows, std::vector<Val>(shape.vectors));
  for (int r = 0; r < shape.rows; ++r) {
    for (int v = 0; v < shape.vectors; ++v) all[r][v] = value(r, v);
  }
  return all;
}

void store_tile(Kernel& k, const TileValues& values, Val address, int64_t row_stride) {
  const int lanes = k.machine().lanes();
  for (const std::vector<Val>& row : values) {
    for (int64_t v = 0; v < std::ssize(row); ++v) {
      k.store(address + v * lanes * size_of(row[v].dtype()), row[v], {lanes});
    }
    address = address + row_stride;
  }
}

ParkedTile::ParkedTile(Kernel& kernel, TileShape shape, DType dtype)
    : k_(kernel),
      shape_(shape),
      dtype_(dtype),
      vector_bytes_(kernel.machine().lanes() * size_of(dtype)),
      start_(kernel.stack(vector_bytes_ * shape.rows * shape.vectors)) {}

Val ParkedTile::address(Val row, Val vector) const {
  return start_ + row * (shape_.vectors * vector_bytes_) + vector * vector_bytes_;
}

void ParkedTile::clear() const {
  store(tile_values(shape_, [&](int, int) { return k_.typed(0, dtype_); }));
}

void ParkedTile::store(const TileValues& values) const {
  store_tile(k_, values, start_, shape_.vectors * vector_bytes_);
}

void ParkedTile::store(Val row, Val vector, Val value) const {
  k_.store(address(row, vector), value, {k_.machine().lanes()});
}

TileValues ParkedTile::load() const {
  return tile_values(shape_, [&](int r, int v) { return load(r, v); });
}

Val ParkedTile::load(Val row, Val vector) const {
  return k_.load(dtype_, address(row, vector), {k_.machine().lanes()});
}

RegisterTile::RegisterTile(Kernel& kernel, const Arithmetic& arithmetic, TileShape shape)
    : k_(kernel),
      arithmetic_(arithmetic),
      shape_(shape),
      dtype_(arithmetic.accumulator()),
      sets_(sets_of_sums(shape)) {
  for (Sums& sums : sets_) {
    sums = tile_vars(shape.rows, shape.vectors,
                     [&](int, int) { return k_.typed(0, dtype_, k_.machine().lanes()); });
  }
}

void RegisterTile::clear() {
  for (const Sums& sums : sets_) {
    for (const std::vector<Var>& row : sums) {
      for (const Var& sum : row) sum.set(0);
    }
  }
}

void RegisterTile::prefetch_ahead(Val start, Val step) {
  prefetches_.emplace_back(Var(start), step);
}

Val RegisterTile::add_products(Val sums, Val left, Val right) const {
  if (arithmetic_.group() == 1) return multiply_add(left, right, sums);
  left = regrouped(left, arithmetic_.left);
  if (!arithmetic_.has_small_right) return dot_product(k_.machine(), sums, left, right);
  const Val pairs = byte_pair_products(k_.machine(), left, right);
  return dot_product(k_.machine(), sums, pairs, k_.typed(1, DType::I16, pairs.lanes()));
}

Val RegisterTile::load_right(Val address) const {
  const Val right =
      k_.load(arithmetic_.right, address, {k_.machine().lanes() * arithmetic_.group()});
  if (size_of(arithmetic_.right) == size_of(arithmetic_.left)) return right;
  return is_float(arithmetic_.left) ? to_f32(k_.machine(), right)
                                    : convert(right, arithmetic_.left);
}

void RegisterTile::step(const Sums& sums, const std::vector<Val>& rows, Val row_offset, Val panel) {
  const int width = k_.machine().lanes();
  std::vector<Val> right(sums[0].size());
  for (size_t v = 0; v < right.size(); ++v) {
    right[v] =
        load_right(panel + static_cast<int64_t>(v) * width * arithmetic_.right_group_bytes());
  }
  for (size_t r = 0; r < sums.size(); ++r) {
    const Val left = splat(k_.load(dtype_, rows[r] + row_offset), width);
    for (size_t v = 0; v < right.size(); ++v) {
      sums[r][v].set(add_products(sums[r][v].get(), left, right[v]));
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
    for (int64_t i = 0; i < count; ++i) {
      step(sets_[i % sets_.size()], rows, offset + i * bytes, start + i * panel_stride);
    }
    cursor.set(start + count * panel_stride);
  };
  const Dim left_over = floor_mod(depth, kUnroll);
  const Val whole = k_.size((depth - left_over) * bytes);
  k_.loop(0, whole, kUnroll * bytes, [&](Val offset) {
    for (const auto& [address, advance] : prefetches_) {
      for (int64_t i = 0; i < advance.integer().value_or(1); i += kCacheLineBytes) {
        k_.prefetch(address.get() + i);
      }
      address.set(address.get() + advance);
    }
    steps(offset, kUnroll);
  });
  if (left_over.is_constant()) return steps(whole, left_over.constant());
  k_.loop(whole, k_.size(depth * bytes), bytes, [&](Val offset) { steps(offset, 1); });
}

void RegisterTile::accumulate(const std::vector<Val>& rows, Val row_step, Val panel,
                              int64_t panel_stride, Val depth) {
  const Var offset(k_.typed(0, DType::I64));
  k_.loop(panel, panel + depth * panel_stride, panel_stride, [&](Val line) {
    step(sets_[0], rows, offset.get(), line);
    offset.set(offset.get() + row_step);
  });
}

TileValues RegisterTile::values() const {
  return tile_values(shape_, [&](int r, int v) {
    Val total = 0;
    for (const Sums& sums : sets_) total = total + sums[r][v].get();
    return total;
  });
}

}  // namespace kiln::cpu
