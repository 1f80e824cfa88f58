// Geometric transformations of images, which are [batch, height, width, channels].
#include <cfloat>
#include <numbers>

#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/rounding.h"
#include "compose/sampling.h"
#include "compose/shapes.h"
#include "import/tf/ops/images.h"
#include "import/tf/registry.h"
#include "ops/indexing.h"

namespace kiln::tf {
namespace {

enum class FillMode : uint8_t { Constant, Nearest, Reflect, Wrap };

// Where a coordinate outside the image reads. Wrap counts its periods in steps of size - 1, but
// moves by whole sizes, as TensorFlow does.
Expr moved_inside(const Expr& at, const Dim& size, FillMode mode) {
  const auto clamped = [&](const Expr& x) { return clamp(x, 0, size - 1); };
  if (mode == FillMode::Constant) return at;
  if (mode == FillMode::Nearest) return clamped(at);
  if (mode == FillMode::Wrap) {
    const Expr periods = floor(abs(at) / max(size - 1, 1));
    const Expr after = select(at > size - 1, at - periods * size, at);
    return clamped(select(at < 0, at + (periods + 1) * size, after));
  }
  const Dim period = 2 * size;
  const Expr rest = abs(at) - floor(abs(at) / period) * period;
  const Expr before = select(rest > size, period - rest, rest - 1);
  return clamped(select(at < 0, before, select(rest >= size, period - rest - 1, rest)));
}

// Each row of the transforms holds eight entries of a 3x3 matrix whose last is 1. It takes a pixel
// of the result to a place in the image. One row serves all images.
Value projective_transform(const Node& node, Builder& b) {
  const Expr images = images_input(node, b);
  const Value transforms = node.input(1);
  const Dim rows = sizes_between(transforms, 0, 1)[0];
  require_shape(b, "transforms", transforms, {rows, 8});
  b.require(either(equal(rows, 1), equal(rows, images.dim(0))),
            "there are {} transforms for {} images", {rows, images.dim(0)});
  const Shape size = node.input_count() > 2 ? height_and_width(b, "output_shape", node.input(2))
                                            : sizes_between(images, 1, 3);
  const Expr fill = node.input_count() > 3
                        ? Expr(b, as_scalar(b, node.input(3))).cast(images.dtype())
                        : images.like(0);
  const auto mode = node.choice<FillMode>("fill_mode", {{"CONSTANT", FillMode::Constant},
                                                        {"NEAREST", FillMode::Nearest},
                                                        {"REFLECT", FillMode::Reflect},
                                                        {"WRAP", FillMode::Wrap}});

  const Value matrices = take(b, transforms, min(positions(b, images.dim(0), 0, 1), rows - 1), 0);
  const auto entry = [&](int i) { return Expr(b, place_at(b, b.slice(matrices, 1, i, 1), 0, 4)); };
  const auto times_pixel = [&](int i) {
    return entry(i) * positions(b, size[1], 2, 4, DType::F32) +
           entry(i + 1) * positions(b, size[0], 1, 4, DType::F32);
  };
  const Expr w = times_pixel(6) + 1;
  const Expr x = moved_inside((times_pixel(0) + entry(2)) / w, images.dim(2), mode);
  const Expr y = moved_inside((times_pixel(3) + entry(5)) / w, images.dim(1), mode);

  const auto read = [&](const Expr& row, const Expr& column) {
    return select((row >= 0) & (row < images.dim(1)) & (column >= 0) & (column < images.dim(2)),
                  sample(images, {1, 2}, {row, column}, {Filter::Nearest, Outside::Edge}), fill);
  };
  const auto across = [&](const Expr& row) {
    const Expr left = floor(x);
    return (left + 1 - x) * read(row, left).cast(DType::F32) +
           (x - left) * read(row, left + 1).cast(DType::F32);
  };
  const Expr top = floor(y);
  const Expr result =
      node.choice<bool>("interpolation", {{"NEAREST", true}, {"BILINEAR", false}})
          ? read(round_half_away(y), round_half_away(x))
          : ((top + 1 - y) * across(top) + (y - top) * across(top + 1)).cast(images.dtype());
  return select(equal(w, 0), fill, result);
}

// The weight of an element at a distance, which is 0 beyond the radius.
struct Kernel {
  double radius;
  Expr (*weight)(const Expr& distance);
};

template <int kLobes>
Expr lanczos(const Expr& d) {
  const Expr x = d * std::numbers::pi;
  const Expr waves = Expr::apply(Fn::Sin, {x}) * Expr::apply(Fn::Sin, {x / kLobes});
  return select(d > kLobes, 0, select(d <= 1e-3, 1, kLobes * waves / (x * x)));
}

Expr gaussian(const Expr& d) { return select(d < 1.5, exp(-2 * d * d), 0); }
Expr box(const Expr& d) { return select(d < 0.5, 1, select(equal(d, 0.5), d, 0)); }
Expr triangle(const Expr& d) { return max(1 - d, 0); }

Expr keys_cubic(const Expr& d) {
  return select(d < 1, cubic_near(d, -0.5), select(d < 2, cubic_far(d, -0.5), 0));
}

// Mitchell and Netravali's cubic, with B = C = 1/3.
Expr mitchell_cubic(const Expr& d) {
  const Expr near = (21 * d - 36) * d * d + 16;
  const Expr far = ((36 - 7 * d) * d - 60) * d + 32;
  return select(d < 1, near, select(d < 2, far, 0)) / 18;
}

// The two tables of a Resize for one axis. A new element whose centre is outside the image is 0.
Values resize_tables(const Dim& from, const Dim& to, const Expr& scale, const Expr& translation,
                     const Kernel& kernel, bool antialias) {
  Builder& b = scale.builder();
  const Expr step = 1 / scale;
  const Expr stretch = antialias ? max(step, 1) : step.like(1);
  const Expr reach = stretch * kernel.radius;
  const Dim span = only_element_of(b, clamp(2 * ceil(reach) + 1, 1, INT32_MAX).cast(DType::I64));
  const Dim taps = max(min(span, from), 1);

  const Expr centre = (positions(b, to, 0, 2, DType::F32) + 0.5) * step - step * translation;
  const Expr at = max(ceil(centre - reach - 0.5), 0) + positions(b, taps, 1, 2, DType::F32);
  const Expr counts = (at < from) & (centre >= 0) & (centre <= from);
  const Expr weights = select(counts, kernel.weight(abs(at + 0.5 - centre) * (1 / stretch)), 0);
  const Expr total = sum(weights, {1});
  return {clamp(at.cast(DType::I32), 0, from - 1),
          select(abs(total) >= 1000 * FLT_MIN, weights / total, 0)};
}

Value scale_and_translate(const Node& node, Builder& b) {
  const Expr images = images_input(node, b);
  const Shape size = height_and_width(b, "size", node.input(1));
  require_shape(b, "scale", node.input(2), {2});
  require_shape(b, "translation", node.input(3), {2});
  require_all(Expr(b, node.input(2)) > 0, "the scales must be positive");
  b.require(at_least(min(images.dim(1), images.dim(2)), 1), "the images are empty");
  const auto kernel = node.choice<Kernel>("kernel_type", {{"lanczos3", {3, lanczos<3>}},
                                                          {"lanczos1", {1, lanczos<1>}},
                                                          {"lanczos5", {5, lanczos<5>}},
                                                          {"gaussian", {1.5, gaussian}},
                                                          {"box", {1, box}},
                                                          {"triangle", {1, triangle}},
                                                          {"keyscubic", {2, keys_cubic}},
                                                          {"mitchellcubic", {2, mitchell_cubic}}});
  Values inputs = {images.cast(DType::F32)};
  for (const int i : {0, 1}) {
    const auto entry = [&](size_t index) { return Expr(b, b.slice(node.input(index), 0, i, 1)); };
    const Values tables = resize_tables(images.dim(1 + i), size[i], entry(2), entry(3), kernel,
                                        node.flag("antialias", true));
    inputs.insert(inputs.end(), tables.begin(), tables.end());
  }
  return b.add(Resize{{1, 2}, true}, inputs);
}

}  // namespace

Operators warp_operators() {
  return {
      {"ImageProjectiveTransform", projective_transform},
      {"ImageProjectiveTransformV2", projective_transform},
      {"ImageProjectiveTransformV3", projective_transform},
      {"ScaleAndTranslate", scale_and_translate},
  };
}

}  // namespace kiln::tf
