#include "targets/gpu/kernels/cache.h"

#include "ops/update_cache.h"

namespace kiln::gpu {
namespace {

constexpr int kAxis = UpdateCache::kAxis;

// A thread's few neighbours in one of `count` rows of each head.
class Piece {
 public:
  Piece(Kernel& k, const CacheUpdate& update, const View& source, const Dim& count) : k_(k) {
    const Shape& shape = update.result.shape;
    width_ = vector_width(source, source.shape, {3}, vector_width(update.result, shape, {3}, 4));
    const Shape grid{shape[0], shape[1], count, floor_div(shape[3], width_)};
    position_ = k.coordinates(k.one_thread_each(element_count(grid)), grid);
    const View& starts = update.starts;
    const Term start = k.load(k.pointer(starts) + position_[0] * k.size(starts.strides[0]), 1)[0];
    const Term past = k.size(update.cache.shape[kAxis]);
    start_ = k.let(spell("($ < 0 ? 0 : $ > $ ? $ : (int)$)", start, start, past, past, start));
  }

  const Term& row() const { return position_[kAxis]; }
  const Term& start() const { return start_; }  // of its entry's new rows

  // Zeros unless `is_inside`.
  Lanes load(const View& view, const Term& is_inside) const {
    return k_.load(at(view, row()), width_, is_inside);
  }

  Pointer at(const View& view, const Term& row) const {
    const auto along = [&](int axis, const Term& index) {
      return index * k_.size(view.strides[axis]);
    };
    return k_.pointer(view) + k_.let(along(0, position_[0]) + along(1, position_[1]) +
                                     along(kAxis, row) + position_[3] * width_);
  }

 private:
  Kernel& k_;
  int width_;
  Lanes position_;
  Term start_ = 0;
};

}  // namespace

void emit_old_rows(Kernel& k, const CacheUpdate& update) {
  if (element_count(update.cache.shape) == 0) return;
  const Piece piece(k, update, update.cache, update.cache.shape[kAxis]);
  k.store(piece.at(update.result, piece.row()),
          piece.load(update.cache, piece.row() < piece.start()));
}

// The first threads take the new rows, and the others the rows by which the cache grows.
void emit_new_rows(Kernel& k, const CacheUpdate& update) {
  const Dim& tokens = update.rows.shape[kAxis];
  const Dim& past = update.cache.shape[kAxis];
  const Dim& length = update.result.shape[kAxis];
  if (element_count(update.result.shape) == 0 || tokens + length - past == 0) return;
  const Piece piece(k, update, update.rows, tokens + length - past);
  const Term is_new = k.let(piece.row() < k.size(tokens));
  const Term row =
      k.let(piece.row() + spell("($ ? $ : $)", is_new, piece.start(), k.size(past - tokens)));
  k.line("if ($ ? $ >= $ : $ < $) return;", is_new, row, k.size(length), row,
         piece.start() + k.size(tokens));
  k.store(piece.at(update.result, row), piece.load(update.rows, is_new));
}

}  // namespace kiln::gpu
