#include "compose/resize.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

using ResizedAxes = std::vector<ResizedAxis>;

// Opset 11 spells an input that is left out as an empty tensor.
bool is_given(const Node& node, Builder& b, size_t index) {
  return node.has_input(index) &&
         !b.decide(equal(element_count(node.input(index).shape()), 0), false);
}

ResizedAxes by_scales(Builder& b, Value x, const Axes& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size())
    fail("there are {} scales for {} axes", scales.size(), axes.size());
  ResizedAxes resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto scale = static_cast<float>(scales[i]);
    resized.push_back({axes[i], scaled_size(b, x.dim(axes[i]), scale), to_ratio(scale)});
  }
  return resized;
}

// Gives every axis the smallest of the scales, or the largest, and the nearest size to go with it.
void keep_aspect_ratio(Builder& b, Value x, ResizedAxes& resized, bool smallest) {
  Ratio scale = resized.front().scale;
  for (const ResizedAxis& axis : resized) {
    const Dim excess =
        axis.scale.numerator * scale.denominator - scale.numerator * axis.scale.denominator;
    const Condition keep = smallest ? at_least(excess, 0) : at_most(excess, 0);
    scale = {choose(b, keep, true, scale.numerator, axis.scale.numerator),
             choose(b, keep, true, scale.denominator, axis.scale.denominator)};
  }
  const Dim denominator = max(scale.denominator, 1);
  for (ResizedAxis& axis : resized) {
    axis.scale = scale;
    axis.size = floor_div(2 * x.dim(axis.axis) * scale.numerator + denominator, 2 * denominator);
  }
}

ResizedAxes by_sizes(const Node& node, Builder& b, const Axes& axes) {
  const Value x = node.input(0);
  const Shape sizes = node.dims(b, "sizes", 3);
  if (sizes.size() != axes.size())
    fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  require_non_negative(b, "sizes", sizes);
  ResizedAxes resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    resized.push_back({axes[i], sizes[i], {sizes[i], x.dim(axes[i])}});
  }
  enum class Policy : uint8_t { Stretch, NotLarger, NotSmaller };
  const auto policy =
      node.choice<Policy>("keep_aspect_ratio_policy", {{"stretch", Policy::Stretch},
                                                       {"not_larger", Policy::NotLarger},
                                                       {"not_smaller", Policy::NotSmaller}});
  if (policy != Policy::Stretch) keep_aspect_ratio(b, x, resized, policy == Policy::NotLarger);
  return resized;
}

// `roi` has the start of each axis, and then the end of each.
void read_crop(const Node& node, Builder& b, ResizedAxes& resized) {
  const int64_t count = std::ssize(resized);
  const Value roi = b.cast(node.input(1), DType::F32);
  require_shape(b, "roi", roi, {2 * count});
  const auto element = [&](int64_t i) { return b.reshape(b.slice(roi, 0, i, 1), {}); };
  for (int64_t i = 0; i < count; ++i) {
    resized[i].crop_start = element(i);
    resized[i].crop_end = element(count + i);
  }
}

Resampling read_resampling(const Node& node) {
  return {
      .filter = node.choice<Filter>(
          "mode",
          {{"nearest", Filter::Nearest}, {"linear", Filter::Linear}, {"cubic", Filter::Cubic}}),
      .coordinates =
          node.choice<Coordinates>("coordinate_transformation_mode",
                                   {{"half_pixel", Coordinates::HalfPixel},
                                    {"half_pixel_symmetric", Coordinates::HalfPixelSymmetric},
                                    {"pytorch_half_pixel", Coordinates::HalfPixelOrZero},
                                    {"tf_half_pixel_for_nn", Coordinates::HalfPixelUnshifted},
                                    {"align_corners", Coordinates::AlignCorners},
                                    {"asymmetric", Coordinates::Asymmetric},
                                    {"tf_crop_and_resize", Coordinates::Crop}}),
      .rounding = node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::HalfDown},
                                                         {"round_prefer_ceil", Rounding::HalfUp},
                                                         {"floor", Rounding::Down},
                                                         {"ceil", Rounding::Up}}),
      .cubic_a = node.real("cubic_coeff_a", -0.75),
      .antialias = node.flag("antialias"),
      .exclude_outside = node.flag("exclude_outside"),
      .outside_crop = node.real("extrapolation_value", 0),
  };
}

Value resize(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Axes axes =
      node.has("axes") ? resolve_axes(node.integers("axes"), x.rank()) : all_axes(x.rank());
  const bool has_sizes = is_given(node, b, 3);
  const std::vector<double> scales =
      node.has_input(2) ? b.known(node.input(2)).doubles() : std::vector<double>();
  if (has_sizes != scales.empty()) fail("it needs either scales or sizes, and not both");
  ResizedAxes resized = has_sizes ? by_sizes(node, b, axes) : by_scales(b, x, axes, scales);
  Resampling how = read_resampling(node);
  how.has_exact_scales = has_sizes;
  if (how.coordinates == Coordinates::Crop) read_crop(node, b, resized);
  return kiln::resize(b, x, resized, how);
}

std::vector<double> upsample_scales(const Node& node, Builder& b) {
  if (node.has("scales")) return node.reals("scales");
  if (node.has("width_scale")) return {1, 1, node.real("height_scale"), node.real("width_scale")};
  return b.known(node.input(1)).doubles();
}

// Also the Resize of opset 10, which may shrink.
Value upsample(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Resampling how{
      .filter = node.choice<Filter>(
          "mode",
          {{"nearest", Filter::Nearest}, {"linear", Filter::Linear}, {"bilinear", Filter::Linear}}),
      .coordinates = Coordinates::Asymmetric,
      .rounding = Rounding::UpIfShrinking,
  };
  return kiln::resize(b, x, by_scales(b, x, all_axes(x.rank()), upsample_scales(node, b)), how);
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", 10, upsample},
      {"Resize", 11, resize},
      {"Upsample", 1, upsample},
  };
}

}  // namespace kiln::onnx
