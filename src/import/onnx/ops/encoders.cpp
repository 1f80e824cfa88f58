// The operators of ai.onnx.ml that look categories up, and those that take or give maps.
#include <algorithm>
#include <numeric>

#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/selection.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

// The elements of an attribute, as a vector.
using List = std::variant<Tensor, StringTensor>;

List integer_list(const Sizes& values) {
  return Tensor::from_integers(DType::I64, {std::ssize(values)}, values);
}

List float_list(const std::vector<double>& values) {
  return Tensor::from_doubles(DType::F32, {std::ssize(values)}, values);
}

List list_in(const StoredTensor& stored) {
  const auto flat = [](const Tensor& x) { return x.reshaped({x.count()}); };
  if (!stored.strings) return flat(stored.get());
  return StringTensor{flat(stored.strings->spans), stored.strings->pool};
}

int64_t length_of(const List& list) {
  const auto* strings = std::get_if<StringTensor>(&list);
  return (strings != nullptr ? strings->spans : std::get<Tensor>(list)).count();
}

// Whichever of the attributes `stem`_int64s, _floats, _strings and _tensor has elements.
List list_called(const Node& node, const std::string& stem) {
  std::vector<List> lists;
  if (const auto name = stem + "_int64s"; node.has(name))
    lists.push_back(integer_list(node.integers(name)));
  if (const auto name = stem + "_floats"; node.has(name))
    lists.push_back(float_list(node.reals(name)));
  if (const auto name = stem + "_strings"; node.has(name))
    lists.emplace_back(string_list(node.texts(name)));
  if (const auto name = stem + "_tensor"; node.has(name))
    lists.push_back(list_in(node.stored(name)));
  if (lists.empty()) fail("an attribute \"{}_...\" is missing", stem);
  const auto is_used = [](const List& list) { return length_of(list) > 0; };
  if (std::ranges::count_if(lists, is_used) > 1) fail("it has two attributes \"{}_...\"", stem);
  return std::ranges::max(lists, {}, length_of);
}

Item constant_of_list(Builder& b, const List& list) {
  if (const auto* strings = std::get_if<StringTensor>(&list)) return constant_strings(b, *strings);
  return b.constant(std::get<Tensor>(list));
}

// The position of each element among `keys`, or their number if it is none of them.
Expr position_among(Builder& b, const Item& x, const List& keys) {
  if (const auto* strings = std::get_if<StringTensor>(&keys))
    return {b, find_strings(b, x.strings(), *strings)};
  const Value rows = unsqueeze(b, x.tensor(), {x.tensor().rank()});
  return {b, find_rows(b, rows, std::get<Tensor>(keys).reshaped({length_of(keys), 1}))};
}

// What a key that is not listed maps to.
List default_among(const Node& node, const List& values) {
  if (node.has("default_tensor")) return list_in(node.stored("default_tensor"));
  const auto* numbers = std::get_if<Tensor>(&values);
  if (numbers == nullptr) return string_list({node.text("default_string", "_Unused")});
  return is_float(numbers->dtype()) ? float_list({node.real("default_float", -0.0)})
                                    : integer_list({node.integer("default_int64", -1)});
}

Items encode(const Node& node, Builder& b, const List& keys, const List& values) {
  if (length_of(keys) != length_of(values))
    fail("there are {} keys, but {} values", length_of(keys), length_of(values));
  const List otherwise = default_among(node, values);
  if (otherwise.index() != values.index() || length_of(otherwise) != 1)
    fail(R"(attribute "default_tensor" must be one element of the values' type)");
  const Expr position = position_among(b, node.item(0), keys);
  if (const auto* numbers = std::get_if<Tensor>(&values)) {
    const Value last = b.cast(b.constant(std::get<Tensor>(otherwise)), numbers->dtype());
    return {take(b, b.concat({b.constant(*numbers), last}, 0), position, 0)};
  }
  std::vector<std::string_view> all = StringReader(std::get<StringTensor>(values)).all();
  all.push_back(StringReader(std::get<StringTensor>(otherwise))[0]);
  return {take(b, constant_strings(b, pack_strings({std::ssize(all)}, all)), position)};
}

Items label_encoder(const Node& node, Builder& b) {
  return encode(node, b, list_called(node, "keys"), list_called(node, "values"));
}

// The input's type tells the direction.
Items either_way(const Node& node, Builder& b, const List& strings, const List& integers) {
  return node.item(0).is_strings() ? encode(node, b, strings, integers)
                                   : encode(node, b, integers, strings);
}

Items class_encoder(const Node& node, Builder& b) {
  const std::vector<std::string>& classes = node.texts("classes_strings");
  Sizes numbers(classes.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  return either_way(node, b, string_list(classes), integer_list(numbers));
}

Items category_mapper(const Node& node, Builder& b) {
  return either_way(node, b, string_list(node.texts("cats_strings")),
                    integer_list(node.integers("cats_int64s")));
}

// A float loses its fraction, and a NaN is in no category.
Expr category_of(Builder& b, const Item& x, const List& categories) {
  if (!x.is_tensor() || !is_float(x.tensor().dtype())) return position_among(b, x, categories);
  const Expr real(b, x.tensor());
  return select(equal(real, real), position_among(b, b.cast(real, DType::I64), categories),
                Dim(length_of(categories)));
}

Value one_hot_encoder(const Node& node, Builder& b) {
  const List categories = list_called(node, "cats");
  const Dim count = length_of(categories);
  const Expr category = category_of(b, node.item(0), categories);
  if (!node.flag("zeros", true)) {
    require_all(category < count,
                format("\"{}\" holds a category that the model does not know", node.input_name(0)));
  }
  const int axis = category.rank();
  return equal(positions(b, count, axis, axis + 1), unsqueeze(b, category, {axis}))
      .cast(DType::F32);
}

Items zip_map(const Node& node, Builder& b) {
  const List labels = list_called(node, "classlabels");
  const Value x = node.input(0);
  if (x.rank() != 1 && x.rank() != 2) fail("the input has rank {}, not 1 or 2", x.rank());
  const Value rows = x.rank() == 1 ? unsqueeze(b, x, {0}) : x;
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
  const List vocabulary = keys.is_strings() ? string_list(node.texts("string_vocabulary"))
                                            : integer_list(node.integers("int64_vocabulary"));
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

Operators encoder_operators() {
  return {
      {"CastMap", 1, cast_map},
      {"CategoryMapper", 1, category_mapper},
      {"DictVectorizer", 1, dict_vectorizer},
      {"LabelEncoder", 1, class_encoder},
      {"LabelEncoder", 2, label_encoder},
      {"OneHotEncoder", 1, one_hot_encoder},
      {"ZipMap", 1, zip_map},
  };
}

}  // namespace kiln::onnx
