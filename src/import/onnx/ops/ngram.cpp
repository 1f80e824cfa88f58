#include <algorithm>

#include "compose/indexing.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

enum class Weighting : uint8_t { Tf, Idf, TfIdf };

// How often each n-gram of `pool`, [grams, n], occurs in each row, with its items `step` apart.
Expr occurrences(Builder& b, Value rows, Value pool, int64_t step) {
  const int64_t length = pool.dim(1).constant();
  const Dim starts = max(rows.dim(1) - (length - 1) * step, 0);
  Expr found(b, b.scalar(DType::Bool, 1));
  for (int64_t i = 0; i < length; ++i) {
    const Expr items(b, b.slice(rows, 1, min(i * step, rows.dim(1)), starts));
    found = found & equal(items.reshape({rows.dim(0), 1, starts}), b.slice(pool, 1, i, 1));
  }
  return found.cast(DType::F32).reduce(Reduction::Sum, {2}).reshape({rows.dim(0), pool.dim(0)});
}

// The counts of the whole pool, which holds its 1-grams first, then its 2-grams, and so on.
Value pool_counts(const Node& node, Builder& b, Value rows) {
  const Sizes items = node.integers("pool_int64s");
  const Value pool = b.constant(Tensor::from_integers(DType::I64, {std::ssize(items)}, items));
  Sizes bounds = node.integers("ngram_counts");
  bounds.push_back(std::ssize(items));
  const int64_t skips = std::min(node.integer("max_skip_count"), rows.dim(1).upper());
  if (skips > 1024) fail("max_skip_count is {}; at most 1024 is supported", skips);
  Values parts;
  for (int64_t n = 1; n < std::ssize(bounds); ++n) {
    const Dim size = Dim(bounds[n]) - bounds[n - 1];
    const Value grams = b.reshape(b.slice(pool, 0, bounds[n - 1], size), {floor_div(size, n), n});
    Expr counts(b, b.broadcast(b.scalar(DType::F32, 0), {rows.dim(0), grams.dim(0)}));
    if (n >= node.integer("min_gram_length") && n <= node.integer("max_gram_length")) {
      for (int64_t skip = 0; skip <= (n > 1 ? skips : 0); ++skip) {
        counts = counts + occurrences(b, rows, grams, skip + 1);
      }
    }
    parts.push_back(counts);
  }
  return b.concat(parts, 1);
}

Value weighted(const Node& node, Expr counts) {
  const auto mode = node.choice<Weighting>(
      "mode", {{"TF", Weighting::Tf}, {"IDF", Weighting::Idf}, {"TFIDF", Weighting::TfIdf}});
  if (mode == Weighting::Idf) counts = min(counts, 1.0);
  if (mode == Weighting::Tf || !node.has("weights")) return counts;
  const std::vector<double> weights = node.reals("weights");
  return counts * counts.builder().constant(
                      Tensor::from_doubles(DType::F32, {std::ssize(weights)}, weights));
}

Value tf_idf_vectorizer(const Node& node, Builder& b) {
  const Value x = b.cast(node.input(0), DType::I64);
  if (x.rank() != 1 && x.rank() != 2) fail("the input has rank {}, not 1 or 2", x.rank());
  const Value rows = x.rank() == 1 ? b.reshape(x, {1, x.dim(0)}) : x;
  const Sizes places = node.integers("ngram_indexes");
  if (places.empty()) fail(R"(attribute "ngram_indexes" is empty)");
  const Dim width = Dim(std::ranges::max(places)) + 1;
  const Value indices =
      b.constant(Tensor::from_integers(DType::I64, {1, std::ssize(places)}, places));
  const Value scores = weighted(node, {b, pool_counts(node, b, rows)});
  const Value y = scatter_along(b, b.broadcast(b.scalar(DType::F32, 0), {rows.dim(0), width}),
                                b.broadcast(indices, scores.shape()), scores, 1, Reduction::Sum);
  return x.rank() == 1 ? b.reshape(y, {width}) : y;
}

}  // namespace

Operators ngram_operators() { return {{"TfIdfVectorizer", 9, tf_idf_vectorizer}}; }

}  // namespace kiln::onnx
