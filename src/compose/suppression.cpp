#include "compose/suppression.h"

#include <limits>

#include "base/error.h"
#include "compose/control.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "ops/constant.h"

namespace kiln {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

Value real_scalar(Builder& b, Value x) { return b.cast(as_scalar(b, x), DType::F32); }

// The intersection over union of each of `boxes` with the one in `box`.
Expr overlaps(Builder& b, Value boxes, Value box) {
  const auto span = [&](Value of, int axis) {
    const Expr one(b, squeeze(b, b.slice(of, 1, axis, 1), {1}));
    const Expr other(b, squeeze(b, b.slice(of, 1, axis + 2, 1), {1}));
    return std::pair(min(one, other), max(one, other));
  };
  Expr shared(b, b.scalar(DType::F32, 1));
  Expr areas = shared;
  Expr area = shared;
  for (const int axis : {0, 1}) {
    const auto [lows, highs] = span(boxes, axis);
    const auto [low, high] = span(box, axis);
    shared = shared * max(min(highs, high) - max(lows, low), 0);
    areas = areas * (highs - lows);
    area = area * (high - low);
  }
  return select(shared > 0, shared / (areas + area - shared), 0);
}

// Fading raises a negative score, but never gives the box an earlier turn.
Chosen fade_in_turn(Builder& outer, const Candidates& c, Value sigma, Overlapping overlapping) {
  const auto ranks = [&](const Expr& scores) {
    const Expr rank = min(scores, c.scores);
    return select(rank > c.score_bar, rank, kLowest);
  };
  const auto any_left = [&](const Expr& scores) {
    return as_scalar(scores.builder(), (ranks(scores) > kLowest).reduce(Reduction::Max, {0}));
  };
  const auto keep_best = [&](Builder& b, Value /*iteration*/, const Values& carried) {
    const Expr scores(b, carried[0]);
    const Expr best = position_of(Reduction::Max, ranks(scores), 0, Tie::First);
    const Expr overlap = overlaps(b, c.boxes, take(b, c.boxes, best, 0));
    const Expr is_soft = Expr(b, sigma) > 0;
    const Expr fade = exp(select(is_soft, -0.5 / Expr(b, sigma), 0) * overlap * overlap);
    const Expr is_beyond = overlap > c.overlap_limit;
    const Expr is_out = equal(positions(b, scores.dim(0), 0, 1), best) |
                        (overlapping == Overlapping::Dropped ? is_beyond : is_beyond & !is_soft);
    const Expr next = select(is_out | equal(scores, kLowest), kLowest, scores * fade);
    return LoopState{
        any_left(next), {next}, {as_scalar(b, take(b, scores, best, 0)), as_scalar(b, best)}};
  };
  const Values results =
      loop(outer, c.most, {any_left({outer, c.scores}), {c.scores}, {}}, keep_best);
  return {results[1], results[2]};
}

}  // namespace

Candidates::Candidates(Builder& b, Value boxes, Value scores, Dim most, Value overlap_limit,
                       Value score_bar)
    : boxes(b.cast(boxes, DType::F32)),
      scores(b.cast(scores, DType::F32)),
      most(std::move(most)),
      overlap_limit(real_scalar(b, overlap_limit)),
      score_bar(real_scalar(b, score_bar)) {
  const Dim count = element_count(scores.shape());
  require_shape(b, "scores", scores, {count});
  require_shape(b, "boxes", boxes, {count, 4});
}

Chosen suppress(Builder& b, const Candidates& c) {
  const Value kept =
      non_max_suppression(b, unsqueeze(b, c.boxes, {0}), unsqueeze(b, c.scores, {0, 1}), c.most,
                          c.overlap_limit, c.score_bar);
  const Value positions = squeeze(b, b.slice(kept, 1, 2, 1), {1});
  return {take(b, c.scores, positions, 0), positions};
}

Chosen suppress_softly(Builder& b, const Candidates& c, Value sigma, Overlapping overlapping) {
  sigma = real_scalar(b, sigma);
  if (scalar_of(sigma).value_or(0) < 0) fail("soft_nms_sigma must not be negative");
  const bool is_hard = scalar_of(sigma) == 0.0 || c.scores.dim(0) == 0;
  return is_hard ? suppress(b, c) : fade_in_turn(b, c, sigma, overlapping);
}

}  // namespace kiln
