// The operators that look categories up.
#include <numeric>

#include "compose/checks.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/ops/ml/list.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

using namespace ml;

// What a key that is not listed maps to.
List default_among(const Node& node, const List& values) {
  if (node.has("default_tensor")) return list_in(node.stored("default_tensor"));
  const auto* numbers = std::get_if<Tensor>(&values);
  if (numbers == nullptr) return string_list({node.text("default_string", "_Unused")});
  return is_float(numbers->dtype()) ? float_vector({node.real("default_float", -0.0)})
                                    : integer_vector({node.integer("default_int64", -1)});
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
  return either_way(node, b, string_list(classes), integer_vector(numbers));
}

Items category_mapper(const Node& node, Builder& b) {
  return either_way(node, b, string_list(node.texts("cats_strings")),
                    integer_vector(node.integers("cats_int64s")));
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

}  // namespace

Operators encoder_operators() {
  return {
      {"CategoryMapper", 1, category_mapper},
      {"LabelEncoder", 1, class_encoder},
      {"LabelEncoder", 2, label_encoder},
      {"OneHotEncoder", 1, one_hot_encoder},
  };
}

}  // namespace kiln::onnx
