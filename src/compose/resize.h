#pragma once

#include <optional>
#include <vector>

#include "compose/expr.h"

namespace kiln {

// A scale that stays exact when sizes are symbolic.
struct Ratio {
  Dim numerator;
  Dim denominator;
};

// A fraction with small terms that rounds to `scale`: 7 / 10 for 0.7F.
Ratio to_ratio(float scale);

// The size that `scale` gives to an axis, rounded down. The source frameworks multiply in f32,
// where the product may fall just short of a whole number: 30 * 2.1F gives 62.
Dim scaled_size(Builder& b, const Dim& size, float scale);

struct ResizedAxis {
  int axis;
  Dim size;
  Ratio scale;  // near size / old size, but a model may give it more precisely
  // For Coordinates::Crop: f32 scalars, as fractions of the old size.
  Value crop_start;
  Value crop_end;
};

// Where new element i lies among the old ones, for sizes `from` and `to`.
enum class Coordinates : uint8_t {
  Asymmetric,          // i / scale
  HalfPixel,           // (i + 0.5) / scale - 0.5
  HalfPixelOrZero,     // the same, but 0 if `to` is 1
  HalfPixelSymmetric,  // the same, but with the part lost by rounding `to` shared between the ends
  HalfPixelUnshifted,  // (i + 0.5) / scale
  AlignCorners,        // i * (from - 1) / (to - 1)
  Crop,                // AlignCorners within a window, which may reach outside the input
};

// Area averages the old elements from the coordinate of i to that of i + 1, for Asymmetric ones.
enum class Filter : uint8_t { Nearest, Linear, Cubic, Area };

enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up, UpIfShrinking };

struct Resampling {
  Filter filter = Filter::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  Rounding rounding = Rounding::HalfDown;  // for Nearest
  double cubic_a = -0.75;
  bool antialias = false;  // widens the filter when shrinking
  bool exclude_outside =
      false;                   // taps outside the input have no weight, and do not repeat the edge
  double outside_crop = 0;     // the result where a Crop leaves the input
  bool times_inverse = false;  // multiplies by 1 / scale, which rounds differently from dividing
  bool has_exact_scales = false;  // they come from sizes, so Nearest decides ties without rounding
  int subdivisions = 0;  // if not 0, coordinates are rounded to so many parts of an element
};

// Keys' cubic convolution kernel, for distances `d` up to 1, and from 1 to 2.
Expr cubic_near(const Expr& d, double a);
Expr cubic_far(const Expr& d, double a);

// `axes` are distinct.
Value resize(Builder& b, Value x, std::vector<ResizedAxis> axes, const Resampling& how);

}  // namespace kiln
