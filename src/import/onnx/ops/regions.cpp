#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/rounding.h"
#include "compose/sampling.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

// Pools over regions of interest. Each region is cut into bins, and each bin is read at some
// points. The work has the shape [blocks, bins, points, bins, points, channels].
namespace kiln::onnx {
namespace {

constexpr int kRank = 6;
constexpr int64_t kMaxPoints = 1 << 16;  // along one axis of a bin

constexpr int bin_axis(int spatial) { return 1 + 2 * spatial; }
constexpr int point_axis(int spatial) { return 2 + 2 * spatial; }

Expr feature_maps(const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() != 4) fail("the input has shape {}, but needs 4 axes", to_string(x.shape()));
  return {b, unsqueeze(b, b.transpose(x, {0, 2, 3, 1}), {point_axis(0), point_axis(1)})};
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

// The points of all regions, in blocks of one size. A block has the same points of each of its
// region's bins, and may reach past their last.
struct Blocks {
  Dim region_count;
  Value regions;  // that of each block, or null if each region is one block
  Values points;  // their numbers within a bin, along each axis

  // From a value for each region, one for each block.
  Expr own(const Expr& x) const {
    return regions ? Expr(x.builder(), x.builder().gather(x, {0}, {regions})) : x;
  }

  // From a value for each point, one for each bin of each region.
  Expr pooled(const Expr& x, Reduction reduction) const {
    Builder& b = x.builder();
    const Expr parts = x.reduce(reduction, {point_axis(0), point_axis(1)});
    if (!regions) return parts;
    Shape shape = parts.shape();
    shape[0] = region_count;
    const Value none = fill(b, b.constant(identity_of(reduction, x.dtype())), shape);
    return {b, scatter_nd(b, none, b.reshape(regions, {regions.dim(0), 1}), parts, reduction)};
  }
};

Blocks whole_regions(Builder& b, const Dim& regions, const Dim& points) {
  return {regions,
          {},
          {positions(b, points, point_axis(0), kRank), positions(b, points, point_axis(1), kRank)}};
}

// The root mean square of the counts. By Cauchy-Schwarz, that makes at most four blocks for each
// region, and one large region does not make all others as slow as itself.
Expr block_side(const Expr& counts) {
  Builder& b = counts.builder();
  const Expr most = counts.reduce(Reduction::Max, {0});
  const Dim longest = only_element_of(b, most.cast(DType::I32));
  b.require(at_most(longest, kMaxPoints),
            "a region is too large: one of its bins spans {} elements", {longest});
  return max(min(ceil(sqrt(mean(counts * counts, {0}))), most).cast(DType::I64), 1);
}

// `rows` and `columns` count the points in a bin of each region, and are at least 1.
Blocks cut_into_blocks(const Expr& rows, const Expr& columns) {
  Builder& b = rows.builder();
  const Dim regions = rows.dim(0);
  const Expr height = block_side(rows);
  const Expr width = block_side(columns);
  const Expr across = (columns.cast(DType::I64) + width - 1) / width;
  const Expr each = (rows.cast(DType::I64) + height - 1) / height * across;
  const auto size = [&](const Expr& x) { return only_element_of(b, x); };
  const Dim count = max(size(sum(each, {0})), 0);
  const Expr ends(b, cumulate(b, Reduction::Sum, each, 0));
  const Expr block = positions(b, count, 0, kRank);
  const Value owners = search_sorted(b, ends.reshape({1, regions}), block.reshape({1, count}),
                                     /*after_equals=*/true);
  Blocks blocks{regions, b.reshape(owners, block.shape())};
  const Expr within = block - blocks.own(ends - each);
  const auto points = [&](const Expr& number, const Expr& side, int spatial) {
    return number * side + positions(b, max(size(side), 1), point_axis(spatial), kRank);
  };
  blocks.points = {points(within / blocks.own(across), height, 0),
                   points(within % blocks.own(across), width, 1)};
  return blocks;
}

Expr at_least_one(const Expr& count) { return select(count > 1, count, 1); }  // even if NaN

Value as_result(const Expr& pooled, DType dtype) {
  Builder& b = pooled.builder();
  return b.transpose(squeeze(b, pooled.cast(dtype), {point_axis(0), point_axis(1)}), {0, 3, 1, 2});
}

// The bins of RoiAlign along one axis, for each region.
struct AlignedBins {
  Expr start;
  Expr length;
  Expr points;
};

AlignedBins aligned_bins(const Node& node, const Expr& from, const Expr& to, const Dim& bins) {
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
  return {start, bin, fixed > 0 ? bin.like(Dim(fixed)) : ceil(bin)};
}

// The points of RoiAlign along one axis. A block that reaches past a bin's last repeats that.
struct AlignedPoints {
  Expr at;
  Expr is_read;  // false for a repeat, and for a point that is well outside the input
  Expr is_inside;
};

AlignedPoints aligned_points(const AlignedBins& bins, const Blocks& blocks, int spatial,
                             const Dim& bin_count, const Dim& size) {
  Builder& b = bins.start.builder();
  const Expr length = blocks.own(bins.length);
  const Expr count = blocks.own(bins.points);
  const Expr point = Expr(b, blocks.points[spatial]).cast(length.dtype());
  const Expr at = blocks.own(bins.start) +
                  positions(b, bin_count, bin_axis(spatial), kRank, length.dtype()) * length +
                  (min(point, count - 1) + 0.5) * length / count;
  const Expr is_inside = (at >= -1) & (at <= size) & (count > 0);
  return {clamp(at, 0, size - 1), is_inside & (point < count), is_inside};
}

Value roi_align(const Node& node, Builder& b) {
  const Expr x = feature_maps(node, b);
  const std::vector<Expr> corners = region_columns(node, b, 4);
  require_shape(b, format("\"{}\"", node.input_name(2)), node.input(2), {corners[0].dim(0)});
  if (!is_integer(node.input(2).dtype())) fail("the batch indices must be integers");
  const Expr image(b, place_at(b, node.input(2), 0, kRank));
  const Sizes bins =
      checked_bins({node.integer("output_height", 1), node.integer("output_width", 1)});
  const int64_t fixed = node.integer("sampling_ratio", 0);
  if (fixed < 0) fail("sampling_ratio is {}, but must not be negative", fixed);
  const AlignedBins down = aligned_bins(node, corners[1], corners[3], bins[0]);
  const AlignedBins across = aligned_bins(node, corners[0], corners[2], bins[1]);
  const Expr height = at_least_one(down.points);
  const Expr width = at_least_one(across.points);
  const Blocks blocks =
      fixed > 0 ? whole_regions(b, image.dim(0), fixed) : cut_into_blocks(height, width);
  const AlignedPoints rows = aligned_points(down, blocks, 0, bins[0], x.dim(bin_axis(0)));
  const AlignedPoints columns = aligned_points(across, blocks, 1, bins[1], x.dim(bin_axis(1)));

  // As ONNX has it, mode "max" takes the largest of the weighted neighbours, and not of their sums.
  const auto mode =
      node.choice<Reduction>("mode", {{"avg", Reduction::Sum}, {"max", Reduction::Max}});
  const bool is_max = mode == Reduction::Max;
  const Expr counts = is_max ? rows.is_inside & columns.is_inside : rows.is_read & columns.is_read;
  const Expr values =
      sample(x, {0, bin_axis(0), bin_axis(1)}, {blocks.own(image), rows.at, columns.at},
             {Filter::Linear, Outside::Edge, is_max ? Fn::Max : Fn::Add});
  const Expr pooled = blocks.pooled(select(counts, values, 0), mode);
  return as_result(is_max ? pooled : pooled / (height * width), x.dtype());
}

// The elements in each bin of MaxRoiPool, along one axis.
struct BinRanges {
  Expr begin;
  Expr end;
  Expr longest;  // for each region
};

BinRanges bin_ranges(const Expr& from, const Expr& to, int spatial, const Dim& bins,
                     const Dim& size) {
  const Expr first = round_half_away(from);
  const Expr length = max(round_half_away(to) - first + 1, 1) / bins;
  const Expr bin = positions(from.builder(), bins, bin_axis(spatial), kRank, first.dtype());
  const Expr begin = clamp(floor(bin * length) + first, 0, size);
  const Expr end = clamp(ceil((bin + 1) * length) + first, 0, size);
  return {begin, end, at_least_one(end - begin).reduce(Reduction::Max, {bin_axis(spatial)})};
}

Value max_roi_pool(const Node& node, Builder& b) {
  const Expr x = feature_maps(node, b);
  const std::vector<Expr> region = region_columns(node, b, 5);
  const Sizes bins = checked_bins(node.integers("pooled_shape"));
  const double scale = node.real("spatial_scale", 1);
  const auto ranges = [&](int i) {
    return bin_ranges(region[2 - i] * scale, region[4 - i] * scale, i, bins[i], x.dim(bin_axis(i)));
  };
  const BinRanges rows = ranges(0);
  const BinRanges columns = ranges(1);
  const Blocks blocks = cut_into_blocks(rows.longest, columns.longest);
  const auto points = [&](const BinRanges& along, int i) {
    const Expr begin = blocks.own(along.begin);
    return min(begin + b.cast(blocks.points[i], begin.dtype()), blocks.own(along.end) - 1);
  };
  const Expr image = blocks.own(region[0].cast(DType::I64));
  const Expr values =
      sample(x, {0, bin_axis(0), bin_axis(1)}, {image, points(rows, 0), points(columns, 1)},
             {Filter::Nearest, Outside::Edge});
  const Expr is_filled = (rows.begin < rows.end) & (columns.begin < columns.end);
  return as_result(select(is_filled, blocks.pooled(values, Reduction::Max), 0), x.dtype());
}

}  // namespace

Operators region_operators() {
  return {
      {"MaxRoiPool", 1, max_roi_pool},
      {"RoiAlign", 10, roi_align},
  };
}

}  // namespace kiln::onnx
