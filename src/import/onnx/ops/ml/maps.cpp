#include "import/onnx/registry.h"

#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/onnx/ops/batch.h"
#include "import/onnx/ops/ml/list.h"

namespace kiln::onnx {
namespace {

using namespace ml;

Items zip_map(const Node& node, Builder& b) {
  const List labels = list_called(node, "classlabels");
  const Value rows = as_batch(b, node.input(0));
  require_shape(b, "the input", rows, {rows.dim(0), length_of(labels)});
  return {Item::map(constant_of_list(b, labels), rows)};
}

Value map_values(const Node& node) {
  const Value values = node.item(0).map_values();
  if (values.rank() != 1) fail("expected a map, but got a sequence of maps");
  return values;
}

// Zeros, with each of `values` at its place. The place `size` stands for none.
Value spread(Builder& b, Value values, Value places, const Dim& size) {
  const Value zeros = fill(b, b.scalar(values.dtype(), 0), {size + 1});
  return b.slice(scatter_along(b, zeros, places, values, 0), 0, 0, size);
}

Value dict_vectorizer(const Node& node, Builder& b) {
  const Item keys = node.item(0).map_keys();
  const List vocabulary = keys.is_strings() ? List(string_list(node.texts("string_vocabulary")))
                                            : integer_vector(node.integers("int64_vocabulary"));
  // A word may be listed twice, so each of the vocabulary reads the place where it was found.
  const Value found =
      spread(b, map_values(node), position_among(b, keys, vocabulary), length_of(vocabulary));
  const Value own_places = position_among(b, constant_of_list(b, vocabulary), vocabulary);
  return unsqueeze(b, take(b, found, own_places, 0), {0});
}

Value cast_map(const Node& node, Builder& b) {
  const auto dtype =
      node.choice<DType>("cast_to", {{"TO_FLOAT", DType::F32}, {"TO_INT64", DType::I64}});
  const Value values = b.cast(map_values(node), dtype);
  const Expr keys(b, node.item(0).map_keys().tensor());
  if (node.choice<bool>("map_form", {{"DENSE", true}, {"SPARSE", false}})) {
    const Value order = top_k(b, keys, 0, keys.dim(0), /*largest=*/false).positions;
    return unsqueeze(b, take(b, values, order, 0), {0});
  }
  const Dim size = node.integer("max_map", 1);
  require_non_negative(b, "max_map", {size});
  require_all(keys >= 0, "a key of the map is negative");
  return unsqueeze(b, spread(b, values, clamp(keys, 0, size), size), {0});
}

}  // namespace

Operators ml_map_operators() {
  return {
      {"CastMap", 1, cast_map},
      {"DictVectorizer", 1, dict_vectorizer},
      {"ZipMap", 1, zip_map},
  };
}

}  // namespace kiln::onnx
