#include "compose/windows.h"

#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/shapes.h"

namespace kiln {
namespace {

constexpr int kFirstSpatial = 2;

// The padding in all that makes room for `count` windows.
Dim padding_for(const Window& window, int axis, const Dim& size, const Dim& count) {
  return (count - 1) * window.stride[axis] + window.extent(axis) - size;
}

// How many elements of each window lie in the input or in padding that is counted.
Expr window_counts(const Expr& x, const Window& window, const Window& counted) {
  Window uncounted = window;
  Shape shape = {1, 1};
  bool all_equal = true;
  for (int i = 0; i < window.rank(); ++i) {
    shape.push_back(counted.pad_before[i] + x.dim(kFirstSpatial + i) + counted.pad_after[i]);
    uncounted.pad_before[i] += -counted.pad_before[i];
    uncounted.pad_after[i] += -counted.pad_after[i];
    all_equal = all_equal && uncounted.pad_before[i] == 0 && uncounted.pad_after[i] == 0;
  }
  if (all_equal) return x.like(Dim(element_count(window.size)));
  Builder& b = x.builder();
  return {b, b.pool(Reduction::Sum, b.broadcast(x.like(1), shape), uncounted)};
}

}  // namespace

Window padded_to_same(Window window, const Shape& input, OddPadding odd) {
  for (int i = 0; i < window.rank(); ++i) {
    const Dim& size = input[kFirstSpatial + i];
    const Dim total = max(padding_for(window, i, size, ceil_div(size, window.stride[i])), 0);
    const Dim half = floor_div(total, 2);
    window.pad_before[i] = odd == OddPadding::After ? half : total - half;
    window.pad_after[i] = total - window.pad_before[i];
  }
  return window;
}

Window rounded_up(Window window, const Shape& input) {
  for (int i = 0; i < window.rank(); ++i) {
    const Dim& size = input[kFirstSpatial + i];
    const Dim given = window.pad_after[i];
    // Adding stride - 1 rounds any size up, and no window starts in padding shorter than itself.
    window.pad_after[i] = max(given, min(given + window.stride[i] - 1, window.extent(i) - 1));
    if (size.is_constant()) {
      const Dim used = padding_for(window, i, size, window.output_size(i, size));
      window.pad_after[i] = max(given, min(window.pad_after[i], used - window.pad_before[i]));
    }
  }
  return window;
}

Window unpadded(Window window) {
  window.pad_before = window.pad_after = Shape(window.rank(), 0);
  return window;
}

Expr average_pool(const Expr& x, const Window& window, const Window& counted) {
  Builder& b = x.builder();
  const Expr wide = widened(x);
  const Expr total(b, b.pool(Reduction::Sum, wide, window));
  return (total / window_counts(wide, window, counted)).cast(x.dtype());
}

WindowTaps window_taps(const Expr& x, const Window& window) {
  Builder& b = x.builder();
  const int rank = kFirstSpatial + 2 * window.rank();
  Axes output_axes;
  Axes tap_axes;
  Values indices;
  Expr offset(b, b.scalar(DType::I64, 0));
  Expr inside(b, b.scalar(DType::Bool, 1));
  for (int i = 0; i < window.rank(); ++i) {
    const Dim size = x.dim(kFirstSpatial + i);
    output_axes.push_back(kFirstSpatial + 2 * i);
    tap_axes.push_back(output_axes.back() + 1);
    const Expr start = positions(b, window.output_size(i, size), output_axes.back(), rank) *
                           Dim(window.stride[i]) -
                       window.pad_before[i];
    const Expr at =
        start + positions(b, window.size[i], tap_axes.back(), rank) * Dim(window.dilation[i]);
    indices.push_back(clamp(at, 0, size - 1));
    inside = inside & (at >= 0) & (at < size);
    offset = offset * size + at;
  }
  return {{b, b.gather(unsqueeze(b, x, tap_axes), output_axes, indices)}, inside, offset, tap_axes};
}

Expr max_pool_offsets(const Expr& x, const Window& window, const Expr& maxima) {
  const WindowTaps taps = window_taps(x, window);
  const Expr is_best =
      equal(taps.values, unsqueeze(x.builder(), maxima, taps.axes)) | is_nan(taps.values);
  const Dim area = element_count(Shape(x.shape().begin() + kFirstSpatial, x.shape().end()));
  return select(taps.is_inside & is_best, taps.offsets, area)
      .reduce(Reduction::Min, taps.axes)
      .reshape(maxima.shape());
}

}  // namespace kiln
