#include "targets/cpu/kernels/tile.h"

#include "targets/cpu/kernels/register_tile.h"

namespace kiln::cpu {
namespace {

// Enough independent work to hide latencies, and little enough to stay in registers.
// Quantised values take a quarter of the room.
int vectors_at_once(const Expression& epilogue) {
  return epilogue.joined_vectors() * (epilogue.has_bytes() ? 3 : 1);
}

int rows_at_once(int rows, int columns, int vectors) {
  const int most = std::max(vectors / columns, 1);
  const int turns = (rows + most - 1) / most;
  return (rows + turns - 1) / turns;
}

class TileFinisher {
 public:
  TileFinisher(Kernel& kernel, const Tile& tile, Value result, const RowFinder& at_row)
      : k_(kernel),
        tile_(tile),
        result_(result),
        at_row_(at_row),
        rows_(static_cast<int>(tile.values.size())),
        columns_(static_cast<int>(tile.columns.size())),
        width_(kernel.machine().lanes()),
        at_once_(vectors_at_once(at_row(0))) {}

  void from_registers() {
    for (int row = 0; row < rows_; ++row) {
      k_.when(row == 0 ? Val(1) : row < tile_.valid_rows, [&] {
        add_row(row, [&](int column) { return tile_.values[row][column]; });
        flush();
      });
    }
  }

  void through_memory() {
    const ParkedTile parked(k_, {rows_, columns_}, tile_.values[0][0].dtype());
    parked.store(tile_.values);
    const int step = rows_at_once(rows_, columns_, at_once_);
    const Val valid = no_more_than(tile_.valid_rows, rows_);
    const bool is_even = valid.integer() && *valid.integer() % step == 0;
    k_.loop(0, step == rows_ ? Val(1) : valid, step, [&](Val first) {
      for (int i = 0; i < step; ++i) {
        // Past the end, the last row is stored again.
        const Val row = is_even || i == 0 ? first + i : no_more_than(first + i, valid - 1);
        add_row(row, [&](int column) { return parked.load(row, column); });
      }
      flush();
    });
  }

 private:
  void add_row(Val row, const std::function<Val(int column)>& value) {
    const Expression line = at_row_(row).across(tile_.first_column, {});
    for (int column = 0; column < columns_; ++column) {
      if (std::ssize(pending_) == at_once_) flush();
      pending_.push_back(line.across(column * width_, tile_.columns[column]));
      pending_.back().define(result_, convert(value(column), result_.dtype()));
    }
  }

  void flush() {
    Expression::store_together(pending_);
    pending_.clear();
  }

  Kernel& k_;
  const Tile& tile_;
  Value result_;
  const RowFinder& at_row_;
  int rows_;
  int columns_;
  int width_;
  int at_once_;
  std::vector<Expression> pending_;
};

}  // namespace

void finish_tile(Kernel& k, const Tile& tile, Value result, int64_t steps,
                 const RowFinder& at_row) {
  TileFinisher finisher(k, tile, result, at_row);
  // Straight from the registers is quickest, but takes longer to compile, and a long epilogue has
  // no registers to work in. It pays where both the epilogue and the work before it are short.
  if (tile.values.size() == 1 || (steps <= 128 && at_row(0).instruction_count() <= 10)) {
    finisher.from_registers();
  } else {
    finisher.through_memory();
  }
}

}  // namespace kiln::cpu
