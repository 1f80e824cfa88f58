#include <limits>

#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "compose/suppression.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

Dim limit_input(const Node& node, Builder& b, size_t index) {
  const Dim most = node.dim(b, index);
  b.require(at_least(most, 0), "the most boxes to keep is {}, but must not be negative", {most});
  return most;
}

// The inputs that all five versions share.
Candidates candidates_of(const Node& node, Builder& b) {
  const auto input_or = [&](size_t index, double otherwise) {
    return index < node.input_count() ? node.input(index) : b.scalar(DType::F32, otherwise);
  };
  return {b,
          node.input(0),
          node.input(1),
          limit_input(node, b, 2),
          input_or(3, node.real("iou_threshold", 0.5)),
          input_or(4, kLowest)};
}

Value padded_if_asked(const Node& node, Builder& b, Value x, const Dim& most) {
  if (!node.flag("pad_to_max_output_size")) return x;
  return b.reshape(b.pad(x, {0}, {most - x.dim(0)}, b.scalar(x.dtype(), 0)), {most});
}

// Before V4 there is only the first result.
Values hard_suppression(const Node& node, Builder& b) {
  const Candidates candidates = candidates_of(node, b);
  const Value kept = b.cast(suppress(b, candidates).positions, DType::I32);
  return {padded_if_asked(node, b, kept, candidates.most), b.from_dim(kept.dim(0), DType::I32)};
}

Values soft_suppression(const Node& node, Builder& b) {
  const Candidates candidates = candidates_of(node, b);
  const Chosen kept = suppress_softly(b, candidates, node.input(5), Overlapping::Faded);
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
