#include "targets/gpu/kernels/matrix.h"

#include <algorithm>

#include "targets/gpu/kernels/window.h"

namespace kiln::gpu {
namespace {

int widest(const View& view) { return kVectorBytes / static_cast<int>(size_of(view.dtype())); }

bool is_channels_last(const View& x) { return x.strides[1] == 1; }

// Windows that tile a row of a planar image, as a vision transformer's do, are read along it.
int patch_width(const Window& window, const View& x) {
  if (window.pad_before.back() != 0 || window.pad_after.back() != 0 || window.dilation.back() != 1)
    return 1;
  const int width = vector_width(x, x.shape, {x.rank() - 1}, widest(x));
  return largest_divisor(window.size.back(), largest_divisor(window.stride.back(), width));
}

}  // namespace

Matrix strided_matrix(const View& view, const Shape& shape, const Axes& batch_axes,
                      const Axes& row_axes, const Axes& depth_axes) {
  const std::vector<Run> walk = runs(shape, view.strides, row_axes);
  const bool along_depth = walk.empty() || walk.back().stride != 1;
  return {view,
          element_count(permuted(shape, row_axes)),
          element_count(permuted(shape, depth_axes)),
          along_depth,
          vector_width(view, shape, along_depth ? depth_axes : row_axes, widest(view)),
          [=](Kernel& k, const Term& batch, const Term& row) -> Matrix::Row {
            const Term start = k.let(k.offset(view, shape, batch_axes, batch) +
                                     k.offset(view, shape, row_axes, row));
            return [=, &k](const Term& depth) -> Matrix::Place {
              return {start + k.offset(view, shape, depth_axes, depth), 1};
            };
          }};
}

Matrix packed_matrix(const PackedWeights& weights, const Dim& depth) {
  return {weights.quants, weights.columns, depth, true, weights.values_in_word(), {}, weights};
}

Axes patch_axes(const View& x) {
  Axes axes = spatial_axes(x.rank());
  axes.insert(is_channels_last(x) ? axes.end() : axes.begin(), 1);
  return axes;
}

Matrix patch_matrix(const Conv& conv, const View& x, const Shape& result) {
  const Window& window = conv.window;
  const Dim channels = floor_div(x.shape[1], conv.groups);
  const Shape pixels = joined({result[0]}, {result.begin() + 2, result.end()});
  const Shape patch = joined({1, channels}, to_shape(window.size));
  const Axes order = patch_axes(x);
  const int width = is_channels_last(x)
                        ? largest_divisor(channels, vector_width(x, x.shape, {1}, widest(x)))
                        : patch_width(window, x);

  const auto row = [=](Kernel& k, const Term& group, const Term& pixel) -> Matrix::Row {
    const Lanes position = k.coordinates(pixel, pixels);
    const Term start =
        k.let(position[0] * k.size(x.strides[0]) + group * k.size(channels * x.strides[1]));
    return [=, &k](const Term& depth) {
      const Lanes found = k.coordinates(depth, permuted(patch, order));
      const auto along = [&](int axis) {
        return found[std::ranges::find(order, axis) - order.begin()];
      };
      Matrix::Place place{start + along(1) * k.size(x.strides[1]), 1};
      for (int axis = 0; axis < window.rank(); ++axis) {
        const auto [offset, is_inside] =
            locate_tap(k, window, x, axis, position[axis + 1] * window.stride[axis],
                       along(axis + 2) * window.dilation[axis]);
        place = {place.offset + offset, place.is_inside & is_inside};
      }
      return place;
    };
  };
  return {x,  element_count(pixels), element_count(patch), is_channels_last(x) || width > 1, width,
          row};
}

int turn_count(const Kernel& k, int lines, int length) {
  return (lines * length + k.threads() - 1) / k.threads();
}

Turn take_turn(Kernel& k, int lines, int length, const Term& turn) {
  const int threads = k.threads();
  const Term thread = "THREAD";
  const Term number = thread + turn * threads;
  const bool is_full = turn.number() && (*turn.number() + 1) * threads <= int64_t{lines} * length;
  const Term exists = is_full ? 1 : number < lines * length;
  // Where each turn takes whole lines, a thread keeps its place, and what follows from that.
  if (threads % length != 0) return {k.let(number / length), k.let(number % length), exists};
  const Term first_line = threads == length ? 0 : k.let(thread / length);
  return {first_line + turn * (threads / length), k.let(thread % length), exists};
}

Pointer LocalTile::at(const Term& number, const Term& depth) const {
  const int span = 4 * run_width;
  const Term row = run_width == 2 ? number
                                  : number / span * span + number % run_width / 2 * 8 +
                                        number % span / run_width * 2 + number % 2;
  return start + (row * row_pitch +
                  (is_swizzled ? spell("($ ^ $)", depth, row % 8 * 8) : depth * depth_pitch));
}

TileReader::TileReader(Kernel& k, const Matrix& matrix, const Term& batch, const Term& first_row,
                       int rows, int depth, bool is_whole)
    : k_(k), matrix_(matrix), depth_(depth), width_(matrix.width), is_whole_(is_whole) {
  if (matrix.packed) {
    add_packed_slots(first_row, rows);
    return;
  }
  const bool along_depth = matrix.runs_along_depth;
  width_ = largest_divisor(along_depth ? depth : rows, width_);
  const int lines = along_depth ? rows : depth;
  const int length = (along_depth ? depth : rows) / width_;
  for (int i = 0; i < turn_count(k, lines, length); ++i) {
    const Turn turn = take_turn(k, lines, length, i);
    const Term row = along_depth ? turn.line : turn.place * width_;
    const Term number = k.let(first_row + row);
    const Term has_row = floor_mod(matrix.rows, rows) == 0 ? 1 : number < k.size(matrix.rows);
    slots_.push_back({row, along_depth ? turn.place * width_ : turn.line, turn.exists, has_row,
                      matrix.row(k, batch, number)});
  }
}

// A slot is a word. Rows beyond the matrix repeat its last, since their sums are never stored.
void TileReader::add_packed_slots(const Term& first_row, int rows) {
  const int words = depth_ / width_;
  for (int i = 0; i < turn_count(k_, words, rows); ++i) {
    const Turn turn = take_turn(k_, words, rows, i);
    const Term column = k_.let(lesser(first_row + turn.place, k_.size(matrix_.rows) - 1));
    slots_.push_back(
        {turn.place, turn.line * width_, turn.exists, 1, {}, column, matrix_.packed->declare(k_)});
  }
  held_depth_ = k_.variable(DType::I32, -1);
}

void TileReader::fetch_words(const Term& first_depth) const {
  for (const Slot& slot : slots_) {
    const Term depth = k_.let(first_depth + slot.depth);
    matrix_.packed->load(k_, {&slot.word, 1}, slot.column, k_.let(depth / width_),
                         slot.is_in_tile & (is_whole_ ? 1 : depth < k_.size(matrix_.depth)));
  }
}

Lanes TileReader::dequantized(const Slot& slot) const {
  const Term scale = matrix_.packed->scale(k_, slot.word);
  Lanes weights = matrix_.packed->unscaled(k_, slot.word);
  for (Term& weight : weights) weight = weight * scale;
  return weights;
}

// Words pass through registers, so those of the next step set out now, to be there in time.
void TileReader::copy_packed(const Term& first_depth, const LocalTile& tile) const {
  k_.when(spell("($ != $)", held_depth_, first_depth), [&] { fetch_words(first_depth); });
  put({}, tile);
  const Term next = k_.let(first_depth + depth_);
  k_.line("$ = -1;", held_depth_);
  k_.when(next < k_.size(matrix_.depth), [&] {
    fetch_words(next);
    k_.line("$ = $;", held_depth_, next);
  });
}

Matrix::Place TileReader::locate(const Slot& slot, const Term& first_depth) const {
  const Term depth = k_.let(first_depth + slot.depth);
  const Matrix::Place place = slot.locate(depth);
  return {k_.let(place.offset),
          slot.has_row & (is_whole_ ? 1 : depth < k_.size(matrix_.depth)) & place.is_inside};
}

void TileReader::locate_early(const Term& first_depth) const {
  for (const Slot& slot : slots_) {
    const Matrix::Place place = locate(slot, first_depth);
    k_.line("COMPUTE_NOW($); COMPUTE_NOW($);", place.offset, place.is_inside);
  }
}

Lanes TileReader::fetch(const Term& first_depth) const {
  if (matrix_.packed) {
    fetch_words(first_depth);
    return {};
  }
  Lanes elements;
  for (const Slot& slot : slots_) {
    const Matrix::Place place = locate(slot, first_depth);
    const Lanes some =
        k_.load(k_.pointer(matrix_.view) + place.offset, width_, slot.is_in_tile & place.is_inside);
    elements.insert(elements.end(), some.begin(), some.end());
  }
  return elements;
}

void TileReader::put(const Lanes& elements, const LocalTile& tile) const {
  const int down = matrix_.runs_along_depth ? 0 : 1;
  const bool stay_neighbours = (down == 1 ? tile.row_pitch : tile.depth_pitch) == 1;
  int first = 0;
  for (const Slot& slot : slots_) {
    k_.when(slot.is_in_tile, [&] {
      const Lanes some =
          matrix_.packed ? dequantized(slot) : Lanes(&elements[first], &elements[first] + width_);
      if (stay_neighbours) return k_.store(tile.at(slot.row, slot.depth), some);
      for (int i = 0; i < width_; ++i) {
        k_.store(tile.at(slot.row + i * down, slot.depth + i * (1 - down)), {some[i]});
      }
    });
    first += width_;
  }
}

void TileReader::copy(const Term& first_depth, const LocalTile& tile) const {
  if (matrix_.packed) return copy_packed(first_depth, tile);
  const bool is_verbatim = tile.start.dtype == DType::F16 && matrix_.view.dtype() == DType::F16 &&
                           matrix_.runs_along_depth && width_ > 1;
  if (!is_verbatim) return put(fetch(first_depth), tile);
  for (const Slot& slot : slots_) {
    const Matrix::Place place = locate(slot, first_depth);
    k_.when(slot.is_in_tile, [&] {
      k_.line("start_copy<$>($, $, $);", 2 * width_, tile.at(slot.row, slot.depth).name,
              k_.pointer(matrix_.view).name + place.offset, place.is_inside);
    });
  }
}

}  // namespace kiln::gpu
