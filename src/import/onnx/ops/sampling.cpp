#include "compose/sampling.h"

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
  if (padding_mode(node) != Outside::Edge) return at;
  const Expr is_inside = abs(unit) <= 1;
  return select(is_inside, at, clamp(at, 0, size - 1));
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
  return sample(x, spatial_axes(node), coordinates, filter, padding_mode(node)).cast(x.dtype());
}

}  // namespace

Operators sampling_operators() {
  return {
      {"GridSample", 16, grid_sample},
  };
}

Operators microsoft_sampling_operators() { return {{"GridSample", 1, grid_sample}}; }

}  // namespace kiln::onnx
