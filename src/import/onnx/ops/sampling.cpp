#include "compose/sampling.h"

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/ops/window_attributes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

Outside padding_mode(const Node& node) {
  const Outside mirror =
      node.flag("align_corners") ? Outside::MirrorAtCentres : Outside::MirrorAtEdges;
  return node.choice<Outside>(
      "padding_mode",
      {{"zeros", Outside::Zero}, {"border", Outside::Edge}, {"reflection", mirror}});
}

// From the range -1 to 1, to elements.
Expr grid_coordinate(const Node& node, const Expr& unit, const Dim& size) {
  const bool corners = node.flag("align_corners");
  const Expr at = corners ? (unit + 1) * 0.5 * (size - 1) : ((unit + 1) * size - 1) * 0.5;
  // Further out, every tap reads the edge, but the weights of an infinite coordinate are NaN.
  return padding_mode(node) == Outside::Edge ? clamp(at, -1, size) : at;
}

Value grid_sample(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const int rank = spatial_rank(node);
  const Value grid = node.input(1);
  if (grid.rank() != x.rank() || !is_float(grid.dtype())) {
    fail("the grid is {}, but must hold floats and have rank {}", to_string(grid.type()), x.rank());
  }
  const Shape points(grid.shape().begin() + 1, grid.shape().end() - 1);
  require_shape(b, "the grid", grid, joined(joined({x.dim(0)}, points), {rank}));
  const auto filter = node.choice<Filter>("mode", {{"linear", Filter::Linear},
                                                   {"nearest", Filter::Nearest},
                                                   {"cubic", Filter::Cubic},
                                                   {"bilinear", Filter::Linear},
                                                   {"bicubic", Filter::Cubic}});
  const bool is_f64 = x.dtype() == DType::F64 || grid.dtype() == DType::F64;
  std::vector<Expr> coordinates;
  for (int i = 0; i < rank; ++i) {
    // The grid lists the last axis first.
    const Expr unit(
        b, b.reshape(b.slice(grid, rank + 1, rank - 1 - i, 1), joined({x.dim(0), 1}, points)));
    coordinates.push_back(
        grid_coordinate(node, unit.cast(is_f64 ? DType::F64 : DType::F32), x.dim(2 + i)));
  }
  return sample(x, spatial_axes(node), coordinates, {filter, padding_mode(node)}).cast(x.dtype());
}

Value affine_grid(const Node& node, Builder& b) {
  const Shape size = node.dims(b, "size", 1);
  if (size.size() != 4 && size.size() != 5)
    fail("size has {} entries, but must have 4 or 5", size.size());
  require_non_negative(b, "size", size);
  const int count = static_cast<int>(size.size()) - 2;
  require_shape(b, "theta", node.input(0), {size[0], count, count + 1});
  const Expr theta = as_real({b, node.input(0)});
  const auto column = [&](int index) {
    const Shape shape = joined(joined({size[0]}, Shape(count, 1)), {count});
    return Expr(b, b.reshape(b.slice(theta, 2, index, 1), shape));
  };
  Expr grid = column(count);
  for (int i = 0; i < count; ++i) {
    const Dim& points = size[2 + i];
    const Dim span = node.flag("align_corners") ? points - 1 : points;
    const Expr unit =
        (positions(b, points, 1 + i, count + 2, theta.dtype()) * 2 - (points - 1)) / max(span, 1);
    grid = grid + unit * column(count - 1 - i);
  }
  return grid.cast(node.input(0).dtype());
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", 20, affine_grid},
      {"GridSample", 16, grid_sample},
  };
}

Operators microsoft_sampling_operators() { return {{"GridSample", 1, grid_sample}}; }

}  // namespace kiln::onnx
