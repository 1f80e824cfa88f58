#include "compose/resize.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "ops/constant.h"
#include "ops/indexing.h"

namespace kiln {
namespace {

constexpr float kLargestExact = 1 << 24;  // f32 has every integer up to here

// Builds the tables of the Resize primitive for one axis. Coordinates are worked out in f32, in the
// order of the source frameworks, since their rounding decides which element is nearest.
class Tables {
 public:
  Tables(Builder& b, Dim from, const ResizedAxis& axis, const Resampling& how)
      : b_(b),
        from_(std::move(from)),
        axis_(axis),
        how_(how),
        source_(subdivided(source_coordinates())) {}

  Value nearest() const { return indices(rounded()); }

  // The positions of the taps, and their weights.
  Values filtered() const {
    if (how_.filter == Filter::Area) return averaged();
    const int64_t reach = taps_each_side();
    const Expr at = floor(source_) + (positions(b_, 2 * reach, 1, 2, DType::F32) - Dim(reach - 1));
    Expr distance = abs(at - source_);
    if (how_.antialias) distance = distance * min(scale(), 1);
    Expr weights = how_.filter == Filter::Linear ? max(1 - distance, 0) : cubic(distance);
    if (how_.exclude_outside) weights = select(is_inside(at), weights, 0);
    if (how_.exclude_outside || how_.antialias) {
      const Expr total = sum(weights, {1});
      weights = weights / select(equal(total, 0), 1, total);
    }
    return {indices(at), weights};
  }

  Value source_is_inside() const { return is_inside(source_).reshape({axis_.size}); }

 private:
  Expr real(const Dim& size) const { return {b_, b_.from_dim(size, DType::F32)}; }
  Expr scale() const { return real(axis_.scale.numerator) / real(axis_.scale.denominator); }
  Expr inverse_scale() const { return real(axis_.scale.denominator) / real(axis_.scale.numerator); }
  Expr unscaled(const Expr& at) const {
    return how_.times_inverse ? at * inverse_scale() : at / scale();
  }
  Expr is_inside(const Expr& at) const { return (at >= 0) & (at <= from_ - 1); }
  Expr indices(const Expr& at) const { return clamp(at.cast(DType::I32), 0, max(from_ - 1, 0)); }

  // A column, with a row for each new element.
  Expr source_coordinates() const {
    const Dim& to = axis_.size;
    const Expr i = positions(b_, to, 0, 2, DType::F32);
    const auto centre = [&] { return unscaled(i + 0.5); };
    switch (how_.coordinates) {
      case Coordinates::Asymmetric: return unscaled(i);
      case Coordinates::HalfPixel: return centre() - 0.5;
      case Coordinates::HalfPixelOrZero: return select(real(to) > 1, centre() - 0.5, 0);
      case Coordinates::HalfPixelSymmetric:
        return real(from_) * 0.5 * (1 - real(to) / (scale() * from_)) + centre() - 0.5;
      case Coordinates::HalfPixelUnshifted: return centre();
      case Coordinates::AlignCorners: return i * (from_ - 1) / max(to - 1, 1);
      case Coordinates::Crop: break;
    }
    const Expr start(b_, axis_.crop_start);
    const Expr end(b_, axis_.crop_end);
    const Dim last = from_ - 1;
    return select(real(to) > 1, start * last + i * (end - start) * last / max(to - 1, 1),
                  (start + end) * 0.5 * last);
  }

  Expr subdivided(const Expr& at) const {
    return how_.subdivisions == 0 ? at : round(at * how_.subdivisions) / how_.subdivisions;
  }

  // Each old element weighs as much as the new one covers of it.
  Values averaged() const {
    const auto& [numerator, denominator] = axis_.scale;
    const int64_t taps = b_.known(ceil_div(denominator, max(numerator, 1))) + 1;
    const Expr end = unscaled(positions(b_, axis_.size, 0, 2, DType::F32) + 1);
    const Expr at = floor(source_) + positions(b_, taps, 1, 2, DType::F32);
    return {indices(at), max(min(at + 1, end) - max(at, source_), 0) / inverse_scale()};
  }

  Expr rounded() const {
    switch (how_.rounding) {
      case Rounding::HalfDown: return ceil(source_ - 0.5);
      case Rounding::HalfUp: return floor(source_ + 0.5);
      case Rounding::Down: return floor(source_);
      case Rounding::Up: return ceil(source_);
      case Rounding::UpIfShrinking: break;
    }
    return select(scale() < 1, ceil(source_), floor(source_));
  }

  // Kernels unroll their taps, so each number of them is a compilation of its own.
  int64_t taps_each_side() const {
    const int64_t radius = how_.filter == Filter::Linear ? 1 : 2;
    if (!how_.antialias) return radius;
    const auto& [numerator, denominator] = axis_.scale;
    return b_.known(max(ceil_div(radius * denominator, max(numerator, 1)), radius));
  }

  Expr cubic(const Expr& d) const {
    return select(d <= 1, cubic_near(d, how_.cubic_a),
                  select(d < 2, cubic_far(d, how_.cubic_a), 0));
  }

  Builder& b_;
  Dim from_;
  const ResizedAxis& axis_;
  const Resampling& how_;
  Expr source_;
};

// The coordinates of the new elements, as fractions of integers.
std::pair<Expr, Expr> exact_coordinates(Builder& b, const Dim& from, const ResizedAxis& axis,
                                        Coordinates coordinates) {
  const Expr i = positions(b, axis.size, 0, 2);
  const Expr to = i.like(axis.size);
  const Expr p = i.like(axis.scale.numerator);
  const Expr q = i.like(axis.scale.denominator);
  const auto centre = [&] { return (2 * i + 1) * q; };  // over 2 p
  switch (coordinates) {
    case Coordinates::Asymmetric: return {i * q, p};
    case Coordinates::HalfPixel: return {centre() - p, 2 * p};
    case Coordinates::HalfPixelOrZero: return {select(to > 1, centre() - p, 0), 2 * p};
    case Coordinates::HalfPixelSymmetric: return {centre() - p + (p * from - q * to), 2 * p};
    case Coordinates::HalfPixelUnshifted: return {centre(), 2 * p};
    case Coordinates::AlignCorners: return {i * (from - 1), max(to - 1, 1)};
    case Coordinates::Crop: break;
  }
  fail("internal error: the coordinates of a crop are no fractions");
}

// Division rounds toward zero, which differs from rounding down only before the first element.
Value exact_nearest(Builder& b, const Dim& from, const ResizedAxis& axis, const Resampling& how) {
  const auto [numerator, denominator] = exact_coordinates(b, from, axis, how.coordinates);
  const auto offset = [&](const Expr& unit) {
    switch (how.rounding) {
      case Rounding::HalfDown: return (unit - 1) / 2;
      case Rounding::HalfUp: return unit / 2;
      case Rounding::Down: return unit.like(0);
      case Rounding::Up: return unit - 1;
      case Rounding::UpIfShrinking: break;
    }
    return select(unit.like(axis.scale.numerator) < axis.scale.denominator, unit - 1, 0);
  };
  const Expr nearest = (numerator + offset(denominator)) / denominator;
  return clamp(nearest, 0, max(from - 1, 0)).cast(DType::I32);
}

// Whether the f32 product of `size` and `scale` rounds down to what that with `ratio` does.
bool scales_like(Builder& b, const Dim& size, float scale, const Ratio& ratio) {
  const auto p = static_cast<double>(ratio.numerator.constant());
  const double shortfall = p - double{scale} * static_cast<double>(ratio.denominator.constant());
  if (shortfall == 0) return true;
  // A whole product must be missed by at most half a step of f32, and no other may round up to one.
  return shortfall <= p * 0x1p-25 && size.from_inputs() &&
         b.decide(at_most(size, (1 << 22) / ratio.numerator.constant()), true);
}

// Models seldom resize their batch and channel axes, so those are assumed to stay.
bool stays(Builder& b, Value x, const ResizedAxis& axis, const Resampling& how) {
  if (how.coordinates == Coordinates::Crop) {
    if (scalar_of(axis.crop_start) != 0.0 || scalar_of(axis.crop_end) != 1.0) return false;
  }
  const Condition unit_scale = equal(axis.scale.numerator, axis.scale.denominator);
  if (always(unit_scale)) return true;
  return x.rank() > 2 && axis.axis < 2 && unit_scale.value.from_inputs() &&
         b.decide(unit_scale, true);
}

// The type in which to weigh elements: f32 holds every integer of up to 16 bits.
Expr weighable(const Expr& x) { return size_of(x.dtype()) <= 2 ? x.cast(DType::F32) : as_real(x); }

}  // namespace

Ratio to_ratio(float scale) {
  if (!(scale >= 1 / kLargestExact && scale <= kLargestExact)) {
    fail("scale {} must be positive, and between 2^-24 and 2^24", scale);
  }
  // Follows the continued fraction of the exact value, until one of its convergents rounds to it.
  auto denominator = int64_t{1} << (23 - std::min(std::ilogb(scale), 23));
  auto numerator = static_cast<int64_t>(scale * static_cast<float>(denominator));
  int64_t p = 1, q = 0, previous_p = 0, previous_q = 1;  // NOLINT(readability-isolate-declaration)
  do {
    const int64_t term = numerator / denominator;
    numerator = std::exchange(denominator, numerator % denominator);
    previous_p = std::exchange(p, term * p + previous_p);
    previous_q = std::exchange(q, term * q + previous_q);
  } while (static_cast<float>(p) / static_cast<float>(q) != scale);
  return {p, q};
}

// A formula is better than a size that each run works out, since other sizes can be proved equal to
// it.
Dim scaled_size(Builder& b, const Dim& size, float scale) {
  const Ratio ratio = to_ratio(scale);
  if (scales_like(b, size, scale, ratio))
    return floor_div(size * ratio.numerator, ratio.denominator);
  const Expr product = Expr(b, b.from_dim(size, DType::F32)) * scale;
  return max(only_element_of(b, product.cast(DType::I64)), 0);
}

Expr cubic_near(const Expr& d, double a) { return (d * (a + 2) - (a + 3)) * d * d + 1; }

Expr cubic_far(const Expr& d, double a) { return ((d * a - 5 * a) * d + 8 * a) * d - 4 * a; }

Value resize(Builder& b, Value x, std::vector<ResizedAxis> axes, const Resampling& how) {
  std::erase_if(axes, [&](const ResizedAxis& axis) { return stays(b, x, axis, how); });
  if (axes.empty()) return x;
  std::sort(axes.begin(), axes.end(), [](const auto& l, const auto& r) { return l.axis < r.axis; });

  Resize op{.weighted = how.filter != Filter::Nearest};
  const Expr data = op.weighted ? weighable({b, x}) : Expr(b, x);
  Values inputs = {data};
  Values inside_crop;
  for (const ResizedAxis& axis : axes) {
    const Dim from = x.dim(axis.axis);
    b.require(either(at_least(from, 1), equal(axis.size, 0)),
              "axis {} is empty, and cannot be resized to {}", {axis.axis, axis.size});
    op.axes.push_back(axis.axis);
    if (!op.weighted && how.has_exact_scales && how.coordinates != Coordinates::Crop) {
      inputs.push_back(exact_nearest(b, from, axis, how));
      continue;
    }
    const Tables tables(b, from, axis, how);
    if (op.weighted) {
      const Values taps = tables.filtered();
      inputs.insert(inputs.end(), {taps[0], b.cast(taps[1], data.dtype())});
    } else {
      inputs.push_back(tables.nearest());
    }
    if (how.coordinates == Coordinates::Crop) {
      inside_crop.push_back(place_at(b, tables.source_is_inside(), axis.axis, x.rank()));
    }
  }
  Expr result(b, b.add(op, inputs));
  for (const Value inside : inside_crop) result = select(inside, result, how.outside_crop);
  if (op.weighted && !is_float(x.dtype())) result = round(result);
  return result.cast(x.dtype());
}

}  // namespace kiln
