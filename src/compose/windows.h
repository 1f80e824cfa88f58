#pragma once

#include "compose/expr.h"

// Padding rules and pools, for tensors laid out as [batch, channels, spatial...].
namespace kiln {

enum class OddPadding : uint8_t { After, Before };

// Pads so that each output size is the input size divided by the stride, rounded up.
Window padded_to_same(Window window, const Shape& input, OddPadding odd);

// Pads further, so that a last window which overhangs the end counts too, unless it would start in
// the padding.
Window rounded_up(Window window, const Shape& input);

Window unpadded(Window window);

// `counted` is `window` with only as much of its padding as counts toward the divisor.
Expr average_pool(const Expr& x, const Window& window, const Window& counted);

// Every window, as [batch, channels, output size, window size, output size, window size, ...].
struct WindowTaps {
  Expr values;  // a tap in the padding repeats the edge
  Expr is_inside;
  Expr offsets;  // into the row-major spatial axes
  Axes axes;     // those of the window's sizes
};

WindowTaps window_taps(const Expr& x, const Window& window);

// For each element of `maxima`, which is the Max pool of `x`: the position of its first occurrence
// in the window, as an offset into the row-major spatial axes of `x`.
Expr max_pool_offsets(const Expr& x, const Window& window, const Expr& maxima);

}  // namespace kiln
