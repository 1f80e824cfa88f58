#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/sampling.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

// Pools over regions of interest. Each region is cut into bins, and each bin is read at some
// points. The work has the shape [regions, channels, bins, points, bins, points].
namespace kiln::onnx {
namespace {

constexpr int kRank = 6;
constexpr int64_t kMaxPoints = 1 << 16;  // along one axis of a bin

constexpr int bin_axis(int spatial) { return 2 + 2 * spatial; }
constexpr int point_axis(int spatial) { return 3 + 2 * spatial; }

Expr feature_maps(const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() != 4) fail("the input has shape {}, but needs 4 axes", to_string(x.shape()));
  return {b, unsqueeze(b, x, {point_axis(0), point_axis(1)})};
}

// The columns of the regions' matrix, each along axis 0.
std::vector<Expr> region_columns(const Node& node, Builder& b, int count) {
  const Value regions = node.input(1);
  require_shape(b, format("\"{}\"", node.input_name(1)), regions,
                {regions.rank() > 0 ? regions.dim(0) : 1, count});
  std::vector<Expr> columns;
  columns.reserve(count);
  for (int i = 0; i < count; ++i) {
    columns.push_back(as_real({b, place_at(b, b.slice(regions, 1, i, 1), 0, kRank)}));
  }
  return columns;
}

Sizes checked_bins(Sizes bins) {
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1)
    fail("the pooled shape {} must be two positive sizes", to_string(bins));
  return bins;
}

// Enough points for the bin that needs most.
Dim max_points(const Expr& counts) {
  Builder& b = counts.builder();
  const Dim most =
      only_element_of(b, counts.cast(DType::I32).reduce(Reduction::Max, all_axes(kRank)));
  b.require(at_most(most, kMaxPoints), "a region is too large: one of its bins spans {} elements",
            {most});
  return max(most, 1);
}

Value without_points(const Expr& pooled, DType dtype) {
  return squeeze(pooled.builder(), pooled.cast(dtype), {point_axis(0), point_axis(1)});
}

// The points of RoiAlign along one axis. A bin that needs fewer than others repeats its last.
struct AlignedPoints {
  Expr at;
  Expr count;    // for each region
  Expr is_read;  // false for a repeat, and for a point that is well outside the input
  Expr is_inside;
};

AlignedPoints aligned_points(const Node& node, const Expr& from, const Expr& to, int spatial,
                             const Dim& bins) {
  Builder& b = from.builder();
  const bool half_pixel =
      node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  const auto scaled = [&](const Expr& corner) {
    return corner * node.real("spatial_scale", 1) - (half_pixel ? 0.5 : 0);
  };
  const Expr start = scaled(from);
  const Expr length = scaled(to) - start;
  const Expr bin = (half_pixel ? length : max(length, 1)) / bins;

  const int64_t fixed = node.integer("sampling_ratio", 0);
  if (fixed < 0) fail("sampling_ratio is {}, but must not be negative", fixed);
  const Expr count = fixed > 0 ? bin.like(Dim(fixed)) : ceil(bin);
  const Expr point =
      positions(b, fixed > 0 ? fixed : max_points(count), point_axis(spatial), kRank, bin.dtype());
  const Expr at = start + positions(b, bins, bin_axis(spatial), kRank, bin.dtype()) * bin +
                  (min(point, count - 1) + 0.5) * bin / count;
  const Dim size = node.input(0).dim(2 + spatial);
  const Expr is_inside = (at >= -1) & (at <= size) & (count > 0);
  return {clamp(at, 0, size - 1), select(count > 1, count, 1), is_inside & (point < count),
          is_inside};
}

Value roi_align(const Node& node, Builder& b) {
  const Expr x = feature_maps(node, b);
  const std::vector<Expr> corners = region_columns(node, b, 4);
  require_shape(b, format("\"{}\"", node.input_name(2)), node.input(2), {corners[0].dim(0)});
  if (!is_integer(node.input(2).dtype())) fail("the batch indices must be integers");
  const Expr image(b, place_at(b, node.input(2), 0, kRank));
  const Sizes bins =
      checked_bins({node.integer("output_height", 1), node.integer("output_width", 1)});
  const AlignedPoints rows = aligned_points(node, corners[1], corners[3], 0, bins[0]);
  const AlignedPoints columns = aligned_points(node, corners[0], corners[2], 1, bins[1]);

  // As ONNX has it, mode "max" takes the largest of the weighted neighbours, and not of their sums.
  const auto mode =
      node.choice<Reduction>("mode", {{"avg", Reduction::Sum}, {"max", Reduction::Max}});
  const bool is_max = mode == Reduction::Max;
  const Expr counts = is_max ? rows.is_inside & columns.is_inside : rows.is_read & columns.is_read;
  const Expr values = sample(x, {0, bin_axis(0), bin_axis(1)}, {image, rows.at, columns.at},
                             {Filter::Linear, Outside::Edge, is_max ? Fn::Max : Fn::Add});
  const Expr pooled = select(counts, values, 0).reduce(mode, {point_axis(0), point_axis(1)});
  return without_points(is_max ? pooled : pooled / (rows.count * columns.count), x.dtype());
}

Expr rounded_half_away(const Expr& x) { return sign(x) * floor(abs(x) + 0.5); }

Value max_roi_pool(const Node& node, Builder& b) {
  const Expr x = feature_maps(node, b);
  const std::vector<Expr> region = region_columns(node, b, 5);
  const Sizes bins = checked_bins(node.integers("pooled_shape"));
  const double scale = node.real("spatial_scale", 1);
  std::vector<Expr> coordinates = {region[0].cast(DType::I64)};
  Expr is_filled(b, b.scalar(DType::Bool, 1));
  for (int i = 0; i < 2; ++i) {
    const Dim size = x.dim(bin_axis(i));
    const Expr first = rounded_half_away(region[2 - i] * scale);
    const Expr last = rounded_half_away(region[4 - i] * scale);
    const Expr length = max(last - first + 1, 1) / Dim(bins[i]);
    const Expr bin = positions(b, bins[i], bin_axis(i), kRank, first.dtype());
    const Expr begin = clamp(floor(bin * length) + first, 0, size);
    const Expr end = clamp(ceil((bin + 1) * length) + first, 0, size);
    const Expr point = positions(b, max_points(end - begin), point_axis(i), kRank, first.dtype());
    coordinates.push_back(min(begin + point, end - 1));
    is_filled = is_filled & (begin < end);
  }
  const Expr values =
      sample(x, {0, bin_axis(0), bin_axis(1)}, coordinates, {Filter::Nearest, Outside::Edge});
  const Expr largest = values.reduce(Reduction::Max, {point_axis(0), point_axis(1)});
  return without_points(select(is_filled, largest, 0), x.dtype());
}

}  // namespace

Operators region_operators() {
  return {
      {"MaxRoiPool", 1, max_roi_pool},
      {"RoiAlign", 10, roi_align},
  };
}

}  // namespace kiln::onnx
