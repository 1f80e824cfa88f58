#include "targets/gpu/kernels/epilogue.h"

#include <utility>

#include "targets/gpu/kernels/matrix.h"

namespace kiln::gpu {
namespace {

constexpr int kElementsAtOnce = 16;  // for one thread: enough loads to wait for together

}  // namespace

Epilogue::Epilogue(Kernel& k, const Destination& to, Term batch, Term first_row, Term first_column,
                   int rows, int columns)
    : k_(k),
      to_(to),
      batch_(std::move(batch)),
      first_row_(std::move(first_row)),
      first_column_(std::move(first_column)),
      rows_(rows),
      columns_(columns) {
  const bool is_narrow = size_of(to.fusion.outputs[0].dtype()) <= 2;
  width_ = largest_divisor(to.columns, is_narrow && rows * columns >= 8 * k.threads() ? 8 : 4);
  const int turns = turn_count(k, rows, columns / width_);
  for (int turn = 0; turns * width_ <= kElementsAtOnce && turn < turns; ++turn) {
    held_.push_back(part_for(turn));
    held_.back().here.load_constants();
  }
}

// A thread beyond the edge works on an element at the edge, and stores nothing.
Epilogue::Part Epilogue::part_for(const Term& turn) const {
  const Turn mine = take_turn(k_, rows_, columns_ / width_, turn);
  const Term row_in_tile = k_.let(mine.exists.is(1) ? mine.line : lesser(mine.line, rows_ - 1));
  const Term row = k_.let(first_row_ + row_in_tile);
  const Term column = k_.let(first_column_ + mine.place * width_);
  const Term rows = k_.size(to_.rows);
  const Term columns = k_.size(to_.columns);
  const Term has_column = floor_mod(to_.columns, columns_) == 0 ? 1 : column < columns;
  const Term leftmost = to_.batch_axes.empty() ? batch_ * columns : 0;
  return {Expression(k_, to_.fusion, to_.column_axis, width_)
              .at(to_.batch_axes, batch_)
              .at(to_.row_axes, lesser(row, rows - 1))
              .at({to_.column_axis},
                  leftmost + (has_column.is(1) ? column : lesser(column, columns - width_))),
          row_in_tile, mine.place * width_, mine.exists & (row < rows) & has_column};
}

void Epilogue::load_inputs() {
  for (Part& part : held_) part.here.load_inputs();
}

void Epilogue::store(const Reader& read) {
  if (!held_.empty()) return store(held_, read);
  const int together = std::min(kElementsAtOnce / width_, 4);
  const int rounds = (turn_count(k_, rows_, columns_ / width_) + together - 1) / together;
  k_.repeat(rounds, 1, [&](const Term& round) {
    std::vector<Part> parts;
    for (int i = 0; i < together; ++i) {
      parts.push_back(part_for(round * together + i));
      parts.back().here.load_inputs();
    }
    store(parts, read);
  });
}

void Epilogue::store(std::vector<Part>& parts, const Reader& read) const {
  for (Part& part : parts) part.here.define(to_.result, read(part.row, part.column, width_));
  for (Part& part : parts) part.here.store_all(part.exists);
}

}  // namespace kiln::gpu
