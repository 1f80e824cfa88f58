#include "targets/cpu/kernels/winograd/grid.h"

namespace kiln::cpu {

Shape tile_grid(const Shape& result, const Window& window, int m) {
  return {result[0], ceil_div(result[2], m * window.dilation[0]),
          window.rank() == 1 ? min(result[2], window.dilation[0]) : ceil_div(result[3], m)};
}

TilePlace::TilePlace(Kernel& kernel, const Window& window, const WinogradTile& tile, Val number)
    : k_(kernel),
      window_(window),
      tile_(tile),
      last_(window.rank() - 1),
      place_(kernel.coordinates(number,
                                tile_grid(kernel.fusion().shape, window, tile.across.outputs()))) {}

Sizes TilePlace::pixel_columns(const Window& window, const WinogradTile& tile) {
  Sizes columns(tile.across.span());
  for (int i = 0; i < tile.across.span(); ++i) columns[i] = i * window.dilation.back();
  return columns;
}

Val TilePlace::first_output(int axis) const {
  const Val first = place_[axis + 1] * (tile_.across.outputs() * window_.dilation[axis]);
  return last_ == 0 ? first + place_[2] : first;
}

void TilePlace::find_pixels(const PixelTable& pixels) const {
  std::vector<Val> corner{place_[0]};
  for (int axis = 0; axis <= last_; ++axis) {
    corner.push_back(first_output(axis) * window_.stride[axis] - k_.size(window_.pad_before[axis]));
  }
  k_.loop(tile_.down.span(), [&](Val line) {
    std::vector<Val> position = corner;
    position[1] = corner[1] + line * (last_ == 0 ? 3 * window_.dilation[0] : 1);
    pixels.set_line(line, position);
  });
}

Val TilePlace::existing(int axis) const {
  const int m = tile_.across.outputs();
  const int64_t step = window_.dilation[axis];
  const Dim& size = k_.fusion().shape[axis + 2];
  if (floor_mod(size, m * step) == 0) return m;
  return no_more_than(quotient(k_.size(size) + (step - 1) - first_output(axis), step), m);
}

Val TilePlace::rows() const { return last_ == 0 ? 1 : existing(0); }
Val TilePlace::columns() const { return existing(last_); }

Expression TilePlace::output(const Expression& start, Val row, Val column) const {
  const Expression image = start.at({0}, place_[0]);
  const Expression line = last_ == 0 ? image : image.at({2}, first_output(0) + row);
  return line.at({last_ + 2}, first_output(last_))
      .at({last_ + 2}, column * window_.dilation[last_]);
}

}  // namespace kiln::cpu
