#include "compose/indexing.h"
#include "compose/resize.h"
#include "compose/sampling.h"
#include "compose/shapes.h"
#include "import/tf/ops/images.h"
#include "import/tf/ops/layout.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// TensorFlow looks up cubic weights in a table of this size.
constexpr int kCubicSubdivisions = 1024;

Resampling resampling(Filter filter, bool align_corners, bool half_pixel) {
  if (align_corners && half_pixel) fail("align_corners and half_pixel_centers cannot both be set");
  const Coordinates centres =
      filter == Filter::Nearest ? Coordinates::HalfPixelUnshifted : Coordinates::HalfPixel;
  return {.filter = filter,
          .coordinates = half_pixel ? centres : Coordinates::Asymmetric,
          .rounding = align_corners ? Rounding::HalfUp : Rounding::Down,
          .cubic_a = half_pixel ? -0.5 : -0.75,
          .exclude_outside = half_pixel && filter == Filter::Cubic,
          .times_inverse = true,
          .subdivisions = filter == Filter::Cubic ? kCubicSubdivisions : 0};
}

template <Filter kFilter>
Value resize_images(const Node& node, Builder& b) {
  const Layout layout(node, b, 2);
  const Expr x = layout.channels_first(node.input(0));
  const bool align_corners = node.flag("align_corners");
  std::vector<ResizedAxis> axes;
  for (const Dim& size : height_and_width(b, "size", node.input(1))) {
    const int axis = 2 + static_cast<int>(axes.size());
    const Dim corner = align_corners ? min(size - 1, 1) : 0;
    axes.push_back({.axis = axis, .size = size, .scale = {size - corner, x.dim(axis) - corner}});
  }
  return layout.declared(
      resize(b, kFilter == Filter::Nearest ? x : x.cast(DType::F32), axes,
             resampling(kFilter, align_corners, node.flag("half_pixel_centers"))));
}

// For each box, `count` coordinates along `axis` of the image, which is 1 or 2.
Expr crop_coordinates(Builder& b, Value boxes, int axis, const Dim& size, const Dim& count) {
  const auto side = [&](int column) {
    return Expr(b, place_at(b, b.slice(boxes, 1, column, 1), 0, 4));
  };
  const Expr start = side(axis - 1);
  const Expr end = side(axis + 1);
  const Expr step = (end - start) * (size - 1) / max(count - 1, 1);
  return select(start.like(count) > 1,
                start * (size - 1) + positions(b, count, axis, 4, start.dtype()) * step,
                (start + end) * 0.5 * (size - 1));
}

Value crop_and_resize(const Node& node, Builder& b) {
  const Expr images = images_input(node, b);
  const Dim count = element_count(node.input(2).shape());
  require_shape(b, "boxes", node.input(1), {count, 4});
  const Shape size = height_and_width(b, "crop_size", node.input(3));
  const auto filter =
      node.choice<Filter>("method", {{"bilinear", Filter::Linear}, {"nearest", Filter::Nearest}});

  // A negative index must fail the run, and not count from the end.
  const Expr image(b, b.reshape(node.input(2), {count, 1, 1, 1}));
  std::vector<Expr> coordinates = {select(image < 0, images.dim(0), image)};
  Expr is_inside(b, b.scalar(DType::Bool, 1));
  for (const int axis : {1, 2}) {
    const Expr at = crop_coordinates(b, node.input(1), axis, images.dim(axis), size[axis - 1]);
    is_inside = is_inside & (at >= 0) & (at <= images.dim(axis) - 1);
    coordinates.push_back(filter == Filter::Nearest ? floor(at + 0.5) : at);
  }
  const Expr crops = sample(images, {0, 1, 2}, coordinates, {filter, Outside::Edge});
  return select(is_inside, crops.cast(DType::F32), node.real("extrapolation_value", 0));
}

}  // namespace

Operators image_operators() {
  return {
      {"CropAndResize", crop_and_resize},
      {"ResizeArea", resize_images<Filter::Area>},
      {"ResizeBicubic", resize_images<Filter::Cubic>},
      {"ResizeBilinear", resize_images<Filter::Linear>},
      {"ResizeNearestNeighbor", resize_images<Filter::Nearest>},
  };
}

}  // namespace kiln::tf
