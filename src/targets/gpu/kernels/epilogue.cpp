#include "targets/gpu/kernels/epilogue.h"

#include <bit>
#include <utility>

#include "targets/gpu/kernels/matrix.h"

namespace kiln::gpu {

Epilogue::Epilogue(Kernel& k, const Destination& to, ResultTile tile, std::vector<SumRun> own)
    : k_(k), to_(to), tile_(std::move(tile)), own_(std::move(own)) {
  const bool takes_eight = to.is_narrow() && tile_.rows * tile_.columns >= 8 * k.threads();
  const int widest = !own_.empty() ? static_cast<int>(own_[0].values.size()) : takes_eight ? 8 : 4;
  width_ = largest_divisor(to.columns, widest);
  for (int turn = 0; turns() * width_ <= kElementsAtOnce && turn < turns(); ++turn) {
    held_.push_back(part_for(turn));
    held_.back().here.load_constants();
  }
}

int Epilogue::turns() const {
  if (own_.empty()) return turn_count(k_, tile_.rows, tile_.columns / width_);
  return static_cast<int>(own_.size() * own_[0].values.size()) / width_;
}

std::pair<SumRun, Term> Epilogue::run_for(const Term& turn) const {
  if (own_.empty()) {
    const auto [line, place, exists] = take_turn(k_, tile_.rows, tile_.columns / width_, turn);
    return {{k_.let(exists.is(1) ? line : lesser(line, tile_.rows - 1)), place * width_}, exists};
  }
  const int64_t first = turn.number().value_or(0) * width_;
  const int64_t length = std::ssize(own_[0].values);
  const auto& [row, column, values] = own_[first / length];
  const auto start = values.begin() + first % length;
  return {{row, column + first % length, {start, start + width_}}, 1};
}

// A thread beyond the edge works on an element at the edge, and stores nothing.
Epilogue::Part Epilogue::part_for(const Term& turn) const {
  const auto [sums, is_in_tile] = run_for(turn);
  const Term row = k_.let(tile_.first_row + sums.row);
  const Term column = k_.let(tile_.first_column + sums.column);
  const Term rows = k_.size(to_.rows);
  const Term columns = k_.size(to_.columns);
  const Term has_row = floor_mod(to_.rows, tile_.rows * k_.cluster()) == 0 ? 1 : row < rows;
  const Term has_column = floor_mod(to_.columns, tile_.columns) == 0 ? 1 : column < columns;
  const Term leftmost = to_.batch_axes.empty() ? tile_.batch * columns : 0;
  return {Expression(k_, to_.fusion, to_.column_axis, width_)
              .at(to_.batch_axes, tile_.batch)
              .at(to_.row_axes, has_row.is(1) ? row : lesser(row, rows - 1))
              .at({to_.column_axis},
                  leftmost + (has_column.is(1) ? column : lesser(column, columns - width_))),
          sums, is_in_tile & has_row & has_column};
}

void Epilogue::load_inputs() {
  for (Part& part : held_) part.here.load_inputs();
}

void Epilogue::store(const Reader& read) {
  if (!held_.empty()) return store(held_, read);
  // Beside its own sums, a thread can spare an eighth of its registers for the loads of a round.
  const int64_t spare = (k_.machine().registers_for(kFewestGroupsPerCore, k_.threads()) + 1) / 8;
  const auto affordable =
      static_cast<int>(std::bit_floor<uint64_t>(std::max<int64_t>(spare / width_, 1)));
  const int together =
      own_.empty() ? std::min(kElementsAtOnce / width_, 4) : largest_divisor(turns(), affordable);
  const int rounds = (turns() + together - 1) / together;
  // A loop could not tell registers apart.
  k_.repeat(rounds, own_.empty() ? 1 : rounds, [&](const Term& round) {
    std::vector<Part> parts;
    for (int i = 0; i < together; ++i) {
      parts.push_back(part_for(round * together + i));
      parts.back().here.load_inputs();
    }
    store(parts, read);
  });
}

void Epilogue::store(std::vector<Part>& parts, const Reader& read) const {
  for (auto& [here, sums, exists] : parts)
    here.define(to_.result, read ? read(sums.row, sums.column, width_) : sums.values);
  for (Part& part : parts) part.here.store_all(part.exists);
}

}  // namespace kiln::gpu
