#include "targets/cpu/kernels/tile.h"

namespace kiln::cpu {

void finish_tile(Kernel& k, const Tile& tile, Value result, int64_t steps,
                 const std::function<Expression(Val row)>& at_row) {
  const int rows = static_cast<int>(tile.values.size());
  const int columns = static_cast<int>(tile.columns.size());
  const int width = k.machine().lanes();
  const auto finish_row = [&](Val row, const std::vector<Val>& values) {
    const Expression line = at_row(row).across(tile.first_column, {});
    for (int column = 0; column < columns; ++column) {
      Expression here = line.across(column * width, tile.columns[column]);
      here.define(result, values[column]);
      here.store_all();
    }
  };

  // Straight from the registers is quickest, but takes longer to compile, and a long epilogue has
  // no registers to work in. It pays where both the epilogue and the work before it are short.
  if (rows == 1 || (steps <= 128 && at_row(0).instruction_count() <= 10)) {
    for (int row = 0; row < rows; ++row) {
      k.when(row == 0 ? Val(1) : row < tile.valid_rows, [&] { finish_row(row, tile.values[row]); });
    }
    return;
  }

  const DType dtype = result.dtype();
  const int64_t vector_bytes = width * size_of(dtype);
  const Val parked = k.stack(rows * columns * vector_bytes);
  const auto place = [&](Val row, int column) {
    return parked + row * (columns * vector_bytes) + column * vector_bytes;
  };
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      k.store(place(row, column), tile.values[row][column], {width});
    }
  }
  k.loop(no_more_than(tile.valid_rows, rows), [&](Val row) {
    std::vector<Val> values(columns);
    for (int column = 0; column < columns; ++column) {
      values[column] = k.load(dtype, place(row, column), {width});
    }
    finish_row(row, values);
  });
}

}  // namespace kiln::cpu
