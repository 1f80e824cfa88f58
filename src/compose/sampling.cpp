#include "compose/sampling.h"

#include "base/error.h"

namespace kiln {
namespace {

// One element that takes part along one axis.
struct Tap {
  Value index;
  Value weight;     // null for 1
  Value is_inside;  // null if the element counts wherever it is
};

using Taps = std::vector<Tap>;

// Folds `at` into the range from `low` to `low + span`.
Expr mirrored(const Expr& at, double low, const Expr& span) {
  const Expr distance = at - low;
  const Expr period = 2 * span;
  return span - abs(distance - floor(distance / period) * period - span) + low;
}

Tap tap_at(Expr at, Value weight, const Dim& size, Outside outside) {
  if (outside == Outside::MirrorAtCentres) at = mirrored(at, 0, at.like(size - 1));
  if (outside == Outside::MirrorAtEdges) at = mirrored(at, -0.5, at.like(size));
  const DType index = size.is_constant() && size.constant() > INT32_MAX ? DType::I64 : DType::I32;
  Tap tap{clamp(at.cast(index), 0, max(size - 1, 0)), weight, {}};
  if (outside == Outside::Zero) tap.is_inside = (at >= 0) & (at < size);
  return tap;
}

Taps taps_around(const Expr& at, const Dim& size, const Sampling& how) {
  if (is_integer(at.dtype())) return {{at, {}, {}}};
  const auto tap = [&](const Expr& i, Value weight) {
    return tap_at(i, weight, size, how.outside);
  };
  if (how.filter == Filter::Nearest) return {tap(round(at), {})};
  const Expr below = floor(at);
  const Expr t = at - below;
  if (how.filter == Filter::Linear) return {tap(below, 1 - t), tap(below + 1, t)};
  const double a = Resampling().cubic_a;
  return {tap(below - 1, cubic_far(t + 1, a)), tap(below, cubic_near(t, a)),
          tap(below + 1, cubic_near(1 - t, a)), tap(below + 2, cubic_far(2 - t, a))};
}

// Combines the taps of the axes that `indices` does not fix yet. Every step has the result's
// shape, so that all of them make one kernel.
Expr combined(const Expr& x, const Axes& axes, const std::vector<Taps>& taps, Fn combine,
              Values& indices) {
  Builder& b = x.builder();
  if (indices.size() == axes.size()) return {b, b.gather(x, axes, indices)};
  Value total;
  for (const Tap& tap : taps[indices.size()]) {
    indices.push_back(tap.index);
    Expr term = combined(x, axes, taps, combine, indices);
    indices.pop_back();
    if (tap.weight) term = term.cast(tap.weight.dtype()) * tap.weight;
    // A weight of 0 would not do: the element in the tap's stead may be infinite.
    if (tap.is_inside) term = select(tap.is_inside, term, 0);
    total = total ? Expr::apply(combine, {total, term}) : term;
  }
  return {b, total};
}

}  // namespace

Expr sample(const Expr& x, const Axes& axes, const std::vector<Expr>& coordinates,
            const Sampling& how) {
  constexpr size_t kMaxTaps = 4096;  // each is spelled out
  size_t tap_count = 1;
  std::vector<Taps> taps;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& size = x.dim(axes[i]);
    x.builder().require(either(at_least(size, 1), equal(element_count(coordinates[i].shape()), 0)),
                        "axis {} is empty, and cannot be sampled", {axes[i]});
    taps.push_back(taps_around(coordinates[i], size, how));
    tap_count *= taps.back().size();
    if (tap_count > kMaxTaps) {
      fail("sampling along {} axes would mix more than {} elements", axes.size(), kMaxTaps);
    }
  }
  Values indices;
  return combined(x, axes, taps, how.combine, indices);
}

}  // namespace kiln
