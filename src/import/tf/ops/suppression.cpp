#include <limits>

#include "compose/control.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"
#include "ops/constant.h"

namespace kiln::tf {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

Dim limit_input(const Node& node, Builder& b, size_t index) {
  const Dim most = node.dim(b, index);
  b.require(at_least(most, 0), "the most boxes to keep is {}, but must not be negative", {most});
  return most;
}

// The inputs that all five versions share, as f32.
struct Candidates {
  Value boxes;
  Value scores;
  Dim most;
  Value overlap_limit;
  Value score_bar;

  Candidates(const Node& node, Builder& b)
      : boxes(b.cast(node.input(0), DType::F32)),
        scores(b.cast(node.input(1), DType::F32)),
        most(limit_input(node, b, 2)) {
    const auto scalar_or = [&](size_t index, double otherwise) {
      return index < node.input_count() ? b.cast(as_scalar(b, node.input(index)), DType::F32)
                                        : b.scalar(DType::F32, otherwise);
    };
    overlap_limit = scalar_or(3, node.real("iou_threshold", 0.5));
    score_bar = scalar_or(4, kLowest);
    const Dim count = element_count(scores.shape());
    require_shape(b, "scores", scores, {count});
    require_shape(b, "boxes", boxes, {count, 4});
  }
};

Chosen suppress(Builder& b, const Candidates& c) {
  const Value kept =
      non_max_suppression(b, unsqueeze(b, c.boxes, {0}), unsqueeze(b, c.scores, {0, 1}), c.most,
                          c.overlap_limit, c.score_bar);
  const Value positions = squeeze(b, b.slice(kept, 1, 2, 1), {1});
  return {take(b, c.scores, positions, 0), positions};
}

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

// Soft NMS: each box that is kept fades the scores of those that it overlaps. Fading raises a
// negative score, but never gives the box an earlier turn.
Chosen suppress_softly(Builder& outer, const Candidates& c, Value sigma) {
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
    const Expr is_out =
        equal(positions(b, scores.dim(0), 0, 1), best) | ((!is_soft) & (overlap > c.overlap_limit));
    const Expr next = select(is_out | equal(scores, kLowest), kLowest, scores * fade);
    return LoopState{
        any_left(next), {next}, {as_scalar(b, take(b, scores, best, 0)), as_scalar(b, best)}};
  };
  const Values results =
      loop(outer, c.most, {any_left({outer, c.scores}), {c.scores}, {}}, keep_best);
  return {results[1], results[2]};
}

Value padded_if_asked(const Node& node, Builder& b, Value x, const Dim& most) {
  if (!node.flag("pad_to_max_output_size")) return x;
  return b.reshape(b.pad(x, {0}, {most - x.dim(0)}, b.scalar(x.dtype(), 0)), {most});
}

// Before V4 there is only the first result.
Values hard_suppression(const Node& node, Builder& b) {
  const Candidates candidates(node, b);
  const Value kept = b.cast(suppress(b, candidates).positions, DType::I32);
  return {padded_if_asked(node, b, kept, candidates.most), b.from_dim(kept.dim(0), DType::I32)};
}

Values soft_suppression(const Node& node, Builder& b) {
  const Candidates candidates(node, b);
  const Value sigma = b.cast(as_scalar(b, node.input(5)), DType::F32);
  if (scalar_of(sigma).value_or(0) < 0) fail("soft_nms_sigma must not be negative");
  const bool is_hard = scalar_of(sigma) == 0.0 || candidates.scores.dim(0) == 0;
  const Chosen kept = is_hard ? suppress(b, candidates) : suppress_softly(b, candidates, sigma);
  return {padded_if_asked(node, b, b.cast(kept.positions, DType::I32), candidates.most),
          padded_if_asked(node, b, b.cast(kept.values, node.input(1).dtype()), candidates.most),
          b.from_dim(kept.positions.dim(0), DType::I32)};
}

// `scores` [images, classes, n], with kLowest for each box that its class does not keep. `boxes` is
// [images, sets, n, 4], with one set for all classes or one for each.
Value surviving_scores(const Node& node, Builder& b, Value boxes, Value scores, const Dim& most) {
  const Dim& n = scores.dim(2);
  const Dim lists = boxes.dim(0) * boxes.dim(1);
  const Dim classes = choose(b, equal(boxes.dim(1), 1), true, scores.dim(1), 1);
  const Value listed = b.reshape(scores, {lists, classes, n});
  const Value kept = non_max_suppression(b, b.reshape(boxes, {lists, n, 4}), listed, most,
                                         node.input(4), node.input(5));
  const Value none = fill(b, b.scalar(scores.dtype(), kLowest), listed.shape());
  return b.reshape(scatter_nd(b, none, kept, gather_nd(b, listed, kept)), scores.shape());
}

Values combined_suppression(const Node& node, Builder& b) {
  if (node.input(0).rank() != 4 || node.input(1).rank() != 3) {
    fail("the boxes {} and the scores {} must have 4 and 3 axes", to_string(node.input(0).shape()),
         to_string(node.input(1).shape()));
  }
  const Value boxes = b.transpose(node.input(0), {0, 2, 1, 3});
  const Value scores = b.transpose(node.input(1), {0, 2, 1});
  const Dim& sets = boxes.dim(1);
  const Dim& classes = scores.dim(1);
  const Dim& n = scores.dim(2);
  require_shape(b, "boxes", node.input(0), {scores.dim(0), n, sets, 4});
  b.require(either(equal(sets, 1), equal(sets, classes)),
            "there are boxes for {} classes, but scores for {}", {sets, classes});
  const Dim per_class = limit_input(node, b, 2);
  Dim total = limit_input(node, b, 3);
  if (node.flag("pad_per_class")) total = min(total, per_class * classes);

  const Dim found = min(total, classes * n);
  const Chosen best =
      top_k(b, flatten(b, surviving_scores(node, b, boxes, scores, per_class), 1), 1, found, true);
  const Expr position(b, best.positions);
  const Expr is_valid = Expr(b, best.values) > kLowest;
  const Value all_boxes = b.reshape(boxes, {scores.dim(0), sets * n, 4});
  Expr corners(b, b.gather(all_boxes, {1}, {unsqueeze(b, position % (sets * n), {2})}));
  if (node.flag("clip_boxes", true)) corners = clamp(corners, 0, 1);
  const auto with_zeros = [&](const Expr& x) {
    Shape after(x.rank(), 0);
    after[1] = total - found;
    return b.pad(select(place_at(b, is_valid, 0, x.rank()), x, 0), Shape(x.rank(), 0), after,
                 x.like(0));
  };
  return {with_zeros(corners), with_zeros({b, best.values}),
          with_zeros((position / n).cast(DType::F32)),
          squeeze(b, sum(is_valid.cast(DType::I32), {1}), {1})};
}

}  // namespace

Operators suppression_operators() {
  return {
      {"CombinedNonMaxSuppression", combined_suppression},
      {"NonMaxSuppression", hard_suppression},
      {"NonMaxSuppressionV2", hard_suppression},
      {"NonMaxSuppressionV3", hard_suppression},
      {"NonMaxSuppressionV4", hard_suppression},
      {"NonMaxSuppressionV5", soft_suppression},
  };
}

}  // namespace kiln::tf
