// Operators on the diagonals of matrices. Diagonal d holds the elements whose column is row + d.
#include <tuple>

#include "compose/indexing.h"
#include "compose/masks.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// Diagonals `high` down to `low`, packed as the rows of a matrix that is as wide as the longest.
// A single diagonal is a vector.
struct Band {
  int64_t low = 0;
  int64_t high = 0;
  bool upper_align_right = false;
  bool lower_align_right = false;

  Dim width(const Dim& rows, const Dim& columns) const {
    return min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0));
  }

  Shape packed_shape(const Dim& rows, const Dim& columns) const {
    if (low == high) return {width(rows, columns)};
    return {high - low + 1, width(rows, columns)};
  }

  // Where in its packed row diagonal `d` starts.
  Expr start(const Expr& d, const Dim& rows, const Dim& columns) const {
    const Expr gap = width(rows, columns) - length(d, rows, columns);
    return select(d > 0, upper_align_right ? gap : d.like(0), lower_align_right ? gap : d.like(0));
  }

  static Expr length(const Expr& d, const Dim& rows, const Dim& columns) {
    return min(rows + min(d, 0), columns - max(d, 0));
  }
};

// Version 1 has only the main diagonal. Version 2 has them in input `index`, and 3 aligns them.
Band band_of(const Node& node, Builder& b, int version, size_t index) {
  if (version == 1) return {};
  const Sizes k = node.known(b, index);
  if (k.empty() || k.size() > 2 || k.front() > k.back()) {
    fail("k is {}, but must be one diagonal, or the lowest and the highest", to_string(k));
  }
  Band band{k.front(), k.back()};
  if (version == 2) return band;
  std::tie(band.upper_align_right, band.lower_align_right) =
      node.choice<std::pair<bool, bool>>("align", {{"RIGHT_LEFT", {true, false}},
                                                   {"LEFT_RIGHT", {false, true}},
                                                   {"LEFT_LEFT", {false, false}},
                                                   {"RIGHT_RIGHT", {true, true}}});
  return band;
}

struct Matrices {
  Shape batch;
  Dim rows;
  Dim columns;
};

Matrices matrices_of(Value x) {
  return {sizes_between(x, 0, x.rank() - 2), x.dim(x.rank() - 2), x.dim(x.rank() - 1)};
}

void require_within(Builder& b, const Band& band, const Matrices& m) {
  for (const int64_t d : {band.low, band.high}) {
    if (d == 0) continue;
    b.require(at_least(d < 0 ? m.rows + d : m.columns - d, 1),
              "a matrix of {} by {} has no diagonal {}", {m.rows, m.columns, d});
  }
}

// x[..., row, column] where `inside`, and `otherwise` elsewhere.
Value pick(Value x, const Expr& row, const Expr& column, const Expr& inside, Value otherwise) {
  Builder& b = row.builder();
  const int first = x.rank() - 2;
  const auto index = [&](const Expr& i) {
    return place_at(b, select(inside, i, 0), first, x.rank());
  };
  return select(inside, b.gather(x, {first, first + 1}, {index(row), index(column)}), otherwise);
}

// Matrices with the diagonals of `packed`, and `otherwise` outside the band.
Value unpack(Builder& b, Value packed, const Band& band, const Matrices& m, Value otherwise) {
  require_within(b, band, m);
  require_shape(b, "the tensor of diagonals", packed,
                joined(m.batch, band.packed_shape(m.rows, m.columns)));
  if (band.low == band.high) packed = unsqueeze(b, packed, {packed.rank() - 1});
  const Expr d = diagonal_numbers(b, m.rows, m.columns);
  const Expr along = positions(b, m.rows, 0, 2) + min(d, 0);
  const Expr inside = (d >= Dim(band.low)) & (d <= Dim(band.high));
  return pick(packed, Dim(band.high) - d, along + band.start(d, m.rows, m.columns), inside,
              otherwise);
}

// A size of -1 is the least that fits. If both are -1, the matrices are square.
template <int version>
Value matrix_diag(const Node& node, Builder& b) {
  const Value packed = node.input(0);
  const Band band = band_of(node, b, version, 1);
  const Shape batch = sizes_between(packed, 0, packed.rank() - (band.low == band.high ? 1 : 2));
  const Dim rows = version == 1 ? -1 : node.dim(b, 2);
  const Dim columns = version == 1 ? -1 : node.dim(b, 3);
  const Dim least_rows = packed.shape().back() - std::min<int64_t>(band.high, 0);
  const Dim least_columns = packed.shape().back() + std::max<int64_t>(band.low, 0);
  const bool free_rows = b.decide(equal(rows, -1), false);
  const bool free_columns = b.decide(equal(columns, -1), false);
  Matrices m{batch, free_rows ? least_rows : rows, free_columns ? least_columns : columns};
  if (free_rows && free_columns) m.rows = m.columns = max(least_rows, least_columns);
  const Value padding = version == 1 ? b.scalar(packed.dtype(), 0) : as_scalar(b, node.input(4));
  return unpack(b, packed, band, m, padding);
}

template <int version>
Value matrix_set_diag(const Node& node, Builder& b) {
  const Value x = node.input(0);
  return unpack(b, node.input(1), band_of(node, b, version, 2), matrices_of(x), x);
}

template <int version>
Value matrix_diag_part(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Matrices m = matrices_of(x);
  const Band band = band_of(node, b, version, 1);
  require_within(b, band, m);
  const Expr d = Dim(band.high) - positions(b, band.high - band.low + 1, 0, 2);
  const Expr place = positions(b, band.width(m.rows, m.columns), 1, 2);
  const Expr along = place - band.start(d, m.rows, m.columns);
  const Expr inside = (along >= 0) & (along < Band::length(d, m.rows, m.columns));
  const Value padding = version == 1 ? b.scalar(x.dtype(), 0) : as_scalar(b, node.input(2));
  return b.reshape(pick(x, along - min(d, 0), along + max(d, 0), inside, padding),
                   joined(m.batch, band.packed_shape(m.rows, m.columns)));
}

// A negative count keeps all the diagonals on its side.
Value matrix_band_part(const Node& node, Builder& b) {
  const Matrices m = matrices_of(node.input(0));
  const Expr d = diagonal_numbers(b, m.rows, m.columns);
  const Expr lower = Expr(b, as_scalar(b, node.input(1))).cast(DType::I64);
  const Expr upper = Expr(b, as_scalar(b, node.input(2))).cast(DType::I64);
  return select(((lower < 0) | (-d <= lower)) & ((upper < 0) | (d <= upper)), node.input(0), 0);
}

// Diag and DiagPart see a tensor of shape [s..., s...] as a square matrix.
Value diag(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Dim count = element_count(x.shape());
  const Expr on_diagonal = equal(diagonal_numbers(b, count, count), 0);
  return select(on_diagonal, as_vector(b, x), 0).reshape(joined(x.shape(), x.shape()));
}

Value diag_part(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Shape half = sizes_between(x, 0, x.rank() / 2);
  require_shape(b, "the input", x, joined(half, half));
  const Value i = positions(b, element_count(half), 0, 2);
  return b.reshape(b.gather(flatten(b, x, x.rank() / 2), {0, 1}, {i, i}), half);
}

}  // namespace

Operators diagonal_operators() {
  return {
      {"Diag", diag},
      {"DiagPart", diag_part},
      {"MatrixBandPart", matrix_band_part},
      {"MatrixDiag", matrix_diag<1>},
      {"MatrixDiagPart", matrix_diag_part<1>},
      {"MatrixDiagPartV2", matrix_diag_part<2>},
      {"MatrixDiagPartV3", matrix_diag_part<3>},
      {"MatrixDiagV2", matrix_diag<2>},
      {"MatrixDiagV3", matrix_diag<3>},
      {"MatrixSetDiag", matrix_set_diag<1>},
      {"MatrixSetDiagV2", matrix_set_diag<2>},
      {"MatrixSetDiagV3", matrix_set_diag<3>},
  };
}

}  // namespace kiln::tf
