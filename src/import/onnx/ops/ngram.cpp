#include <algorithm>

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/ops/batch.h"
#include "import/onnx/registry.h"
#include "ops/constant_ops.h"
#include "ops/lookup.h"

namespace kiln::onnx {
namespace {

enum class Weighting : uint8_t { Tf, Idf, TfIdf };

// The input and the pool, with a number for each item.
struct Numbered {
  Value x;
  Sizes pool;
};

// A string's number is its last position in the pool.
Numbered numbered(const Node& node, Builder& b) {
  if (!node.item(0).is_strings())
    return {b.cast(node.input(0), DType::I64), node.integers("pool_int64s")};
  const StringTensor pool = string_list(node.texts("pool_strings"));
  Tensors operands = FindStrings::index(pool);
  operands.insert(operands.begin(), {pool.spans, pool.pool});
  return {find_strings(b, node.strings(0), pool), evaluated(FindStrings{}, operands).integers()};
}

// The n-grams of each row whose items are `step` apart, as [rows, starts, n].
Value grams_in(Builder& b, Value rows, int64_t n, int64_t step) {
  const Dim starts = max(rows.dim(1) - Dim(n - 1) * step, 0);
  Values items;
  for (int64_t i = 0; i < n; ++i)
    items.push_back(unsqueeze(b, b.slice(rows, 1, min(Dim(i) * step, rows.dim(1)), starts), {2}));
  return b.concat(items, 2);
}

// How often each of `grams`, [count, n], occurs in each row, with up to `skips` between its items.
Value occurrences(Builder& b, Value rows, const Tensor& grams, int64_t skips) {
  const int64_t count = grams.sizes()[0];
  const int64_t n = grams.sizes()[1];
  Values seen;
  for (int64_t skip = 0; skip <= (n > 1 ? skips : 0); ++skip)
    seen.push_back(grams_in(b, rows, n, skip + 1));
  const Value found = find_rows(b, b.concat(seen, 1), grams);
  const Value tally =  // with a column for those that are not listed
      scatter_along(b, fill(b, b.scalar(DType::F32, 0), {rows.dim(0), count + 1}), found,
                    fill(b, b.scalar(DType::F32, 1), found.shape()), 1, Reduction::Sum);
  // An n-gram may be listed twice, so each reads the column where it was found.
  return take(b, tally, find_rows(b, b.constant(grams), grams), 1);
}

// The counts of the whole pool, which holds its 1-grams first, then its 2-grams, and so on.
Value pool_counts(const Node& node, Builder& b, Value rows, const Sizes& pool) {
  Sizes bounds = node.integers("ngram_counts");
  bounds.push_back(std::ssize(pool));
  if (bounds.size() < 2 || bounds[0] < 0 || !std::ranges::is_sorted(bounds))
    fail(R"(attribute "ngram_counts" must rise from 0 to at most {})", pool.size());
  const int64_t skips = std::min(node.integer("max_skip_count"), rows.dim(1).upper());
  if (skips < 0 || skips > 1024) fail("max_skip_count is {}; at most 1024 is supported", skips);
  Values parts;
  for (int64_t n = 1; n < std::ssize(bounds); ++n) {
    const Sizes items(pool.begin() + bounds[n - 1], pool.begin() + bounds[n]);
    const int64_t count = std::ssize(items) / n;
    if (count * n != std::ssize(items)) fail("{} items make no whole {}-grams", items.size(), n);
    const bool is_counted =
        count > 0 && n >= node.integer("min_gram_length") && n <= node.integer("max_gram_length");
    parts.push_back(
        is_counted
            ? occurrences(b, rows, Tensor::from_integers(DType::I64, {count, n}, items), skips)
            : fill(b, b.scalar(DType::F32, 0), {rows.dim(0), count}));
  }
  return b.concat(parts, 1);
}

Value weighted(const Node& node, Expr counts) {
  const auto mode = node.choice<Weighting>(
      "mode", {{"TF", Weighting::Tf}, {"IDF", Weighting::Idf}, {"TFIDF", Weighting::TfIdf}});
  if (mode == Weighting::Idf) counts = min(counts, 1.0);
  if (mode == Weighting::Tf || !node.has("weights")) return counts;
  return counts * counts.builder().constant(float_vector(node.reals("weights")));
}

Value tf_idf_vectorizer(const Node& node, Builder& b) {
  const auto [x, pool] = numbered(node, b);
  const Value rows = as_batch(b, x);
  const Sizes places = node.integers("ngram_indexes");
  if (places.empty()) fail(R"(attribute "ngram_indexes" is empty)");
  const Dim width = Dim(std::ranges::max(places)) + 1;
  const Value indices = b.constant(integer_vector(places).reshaped({1, std::ssize(places)}));
  const Value scores = weighted(node, {b, pool_counts(node, b, rows, pool)});
  const Value y = scatter_along(b, b.broadcast(b.scalar(DType::F32, 0), {rows.dim(0), width}),
                                b.broadcast(indices, scores.shape()), scores, 1, Reduction::Sum);
  return x.rank() == 1 ? b.reshape(y, {width}) : y;
}

}  // namespace

Operators ngram_operators() { return {{"TfIdfVectorizer", 9, tf_idf_vectorizer}}; }

}  // namespace kiln::onnx
