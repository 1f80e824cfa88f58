#include <cmath>

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "compose/suppression.h"
#include "import/tflite/registry.h"

namespace kiln::tflite {
namespace {

// `x` with zeros after its rows, up to `count` of them.
Value padded_rows(Builder& b, Value x, const Dim& count) {
  Shape after(x.rank(), 0);
  after[0] = count - x.dim(0);
  Shape shape = x.shape();
  shape[0] = count;
  return b.reshape(b.pad(x, Shape(x.rank(), 0), after, b.scalar(x.dtype(), 0)), shape);
}

Value column(Builder& b, Value matrix, int index) {
  return squeeze(b, b.slice(matrix, 1, index, 1), {1});
}

template <bool kIsSoft>
Values suppression(const Node& node, Builder& b) {
  // Unlike TensorFlow, it drops a box whose overlap equals the limit, and does so with a sigma too.
  const Expr limit(b, as_scalar(b, node.input(3)));
  const Dim most = only_element_of(b, node.input(2));
  require_non_negative(b, "the most boxes to keep", {most});
  const Candidates candidates(b, node.input(0), node.input(1), most,
                              limit - max(limit * 0x1p-24, 0x1p-126), node.input(4));
  const Chosen kept = kIsSoft ? suppress_softly(b, candidates, node.input(5), Overlapping::Dropped)
                              : suppress(b, candidates);
  Values results = {padded_rows(b, b.cast(kept.positions, DType::I32), candidates.most)};
  if (kIsSoft) results.push_back(padded_rows(b, kept.values, candidates.most));
  results.push_back(b.from_dim(kept.positions.dim(0), DType::I32));
  return results;
}

// TFLite_Detection_PostProcess: the end of an SSD, for one image.
class Detector {
 public:
  Detector(const Node& node, Builder& b)
      : node_(node), b_(b), boxes_(decoded_boxes()), scores_(class_scores()) {}

  Values detect() const {
    const bool is_regular = node_.flag("use_regular_nms");
    const Found found = is_regular ? in_each_class() : by_best_class();
    const Dim room = count("max_detections") * count("max_classes_per_detection");
    const auto padded = [&](Value rows) { return unsqueeze(b_, padded_rows(b_, rows, room), {0}); };
    return {padded(take(b_, boxes_, found.boxes, 0)), padded(b_.cast(found.classes, DType::F32)),
            padded(found.scores), b_.from_dims({found.count}, DType::F32)};
  }

 private:
  struct Found {
    Value boxes;  // their positions
    Value classes;
    Value scores;
    Dim count;
  };

  Dim count(std::string_view option, std::optional<int64_t> otherwise = {}) const {
    const int64_t number = node_.integer(option, otherwise);
    if (number < 1 || number > INT32_MAX) fail("{} is {}, but must be positive", option, number);
    return number;
  }

  // From offsets against the anchors' centres and sizes, to ymin, xmin, ymax and xmax.
  Value decoded_boxes() const {
    const Value encoded = squeeze(b_, node_.input_of_rank(0, 3), {0});
    const Value anchors = node_.input(2);
    require_shape(b_, "the tensor of anchors", anchors, {encoded.dim(0), 4});
    const auto pair = [&](Value x, int first) { return Expr(b_, b_.slice(x, 1, first, 2)); };
    const auto scales = [&](std::string_view y, std::string_view x) {
      return b_.constant(float_vector({node_.real(y), node_.real(x)}));
    };
    const Expr centre =
        pair(encoded, 0) / scales("y_scale", "x_scale") * pair(anchors, 2) + pair(anchors, 0);
    const Expr half = 0.5 * exp(pair(encoded, 2) / scales("h_scale", "w_scale")) * pair(anchors, 2);
    return b_.concat({centre - half, centre + half}, 1);
  }

  // As [boxes, classes], without the background if that comes first.
  Value class_scores() const {
    const Value all = squeeze(b_, node_.input_of_rank(1, 3), {0});
    const Dim classes = count("num_classes");
    b_.require(either(equal(all.dim(1), classes), equal(all.dim(1), classes + 1)),
               "there are {} scores for {} classes", {all.dim(1), classes});
    return b_.slice(all, 1, all.dim(1) - classes, classes);
  }

  // Rows of an image, a class and a box, for `scores` [classes, boxes].
  Value kept(Value scores, const Dim& most) const {
    // A score that equals the threshold passes.
    const auto threshold = static_cast<float>(node_.real("nms_score_threshold"));
    return non_max_suppression(b_, unsqueeze(b_, boxes_, {0}), unsqueeze(b_, scores, {0}), most,
                               b_.scalar(DType::F32, node_.real("nms_iou_threshold")),
                               b_.scalar(DType::F32, std::nextafter(threshold, -HUGE_VALF)));
  }

  Found by_best_class() const {
    const Value best = b_.transpose(b_.reduce(Reduction::Max, scores_, {1}), {1, 0});
    const Value boxes = column(b_, kept(best, count("max_detections")), 2);
    const Dim each = count("max_classes_per_detection");
    const Chosen top = top_k(b_, take(b_, scores_, boxes, 0), 1, each, true);
    const Value repeated = b_.broadcast(unsqueeze(b_, boxes, {1}), top.values.shape());
    return {as_vector(b_, repeated), as_vector(b_, top.positions), as_vector(b_, top.values),
            boxes.dim(0)};
  }

  Found in_each_class() const {
    constexpr int64_t kPerClass = 100;
    const Value scores = b_.transpose(scores_, {1, 0});
    const Value all = b_.slice(kept(scores, count("detections_per_class", kPerClass)), 1, 1, 2);
    const Dim found = min(all.dim(0), count("max_detections"));
    const Chosen top = top_k(b_, gather_nd(b_, scores, all), 0, found, true);
    const Value chosen = take(b_, all, top.positions, 0);
    return {column(b_, chosen, 1), column(b_, chosen, 0), top.values, found};
  }

  const Node& node_;
  Builder& b_;
  Value boxes_;
  Value scores_;
};

Values detection_post_process(const Node& node, Builder& b) { return Detector(node, b).detect(); }

}  // namespace

Operators detection_operators() {
  using namespace option;
  return {
      {"NON_MAX_SUPPRESSION_V4", suppression<false>},
      {"NON_MAX_SUPPRESSION_V5", suppression<true>},
      {"TFLite_Detection_PostProcess",
       detection_post_process,
       {integer("max_detections"), integer("max_classes_per_detection"),
        integer("detections_per_class"), flag("use_regular_nms"), real("nms_score_threshold"),
        real("nms_iou_threshold"), integer("num_classes"), real("y_scale"), real("x_scale"),
        real("h_scale"), real("w_scale")}},
  };
}

}  // namespace kiln::tflite
