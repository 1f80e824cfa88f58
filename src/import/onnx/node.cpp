#include "import/onnx/node.h"

#include "compose/shapes.h"
#include "import/onnx/lower.h"

namespace kiln::onnx {

Freedom Node::freedom() const { return scope_.freedom(); }

Value Node::input(size_t index) const {
  const Item& given = item(index);
  if (!given.is_tensor())
    fail("input {} must be a tensor{}, but is {}", index, given.is_strings() ? " of numbers" : "",
         describe(given));
  return given.tensor();
}

Strings Node::strings(size_t index) const {
  const Item& given = item(index);
  if (!given.is_strings()) fail("input {} must be strings, but is {}", index, describe(given));
  return given.strings();
}

Values Node::inputs() const {
  Values values = {input(0)};
  for (size_t i = 1; i < inputs_.size(); ++i) values.push_back(input(i));
  return values;
}

bool Node::has_output(size_t index) const {
  return index < output_count() && !proto_.outputs[index].empty();
}

bool Node::flag(std::string_view name, bool otherwise) const {
  return has(name) ? integer(name) != 0 : otherwise;
}

Sizes Node::integers(std::string_view name, std::optional<Sizes> otherwise) const {
  if (otherwise && !has(name)) return std::move(*otherwise);
  return attribute<Sizes>(name, "a list of integers");
}

std::vector<double> Node::reals(std::string_view name) const {
  const auto& floats = attribute<std::vector<float>>(name, "a list of floats");
  return {floats.begin(), floats.end()};
}

const std::vector<std::string>& Node::texts(std::string_view name) const {
  return attribute<std::vector<std::string>>(name, "a list of strings");
}

const StoredTensor& Node::stored(std::string_view name) const {
  return attribute<StoredTensor>(name, "a tensor");
}

const proto::Graph& Node::graph(std::string_view name) const {
  return *attribute<std::shared_ptr<const proto::Graph>>(name, "a graph");
}

Items Node::lower(std::string_view name, Builder& b, const Items& arguments) const {
  const proto::Graph& body = graph(name);
  const RandomStreams streams = scope_.streams().inside(unique_name(proto_), name);
  return with_context([&] { return name; },
                      [&] { return scope_.lower(body, b, arguments, streams); });
}

std::shared_ptr<RandomStream> Node::random_stream() const {
  return scope_.streams().of(unique_name(proto_));
}

int Node::axis(std::string_view name, std::optional<int64_t> otherwise) const {
  return resolve_axis(integer(name, otherwise), input(0).rank());
}

Value Node::integer_list(std::string_view name, size_t index) const {
  if (!has_input(index))
    fail("\"{}\" is missing, both as an attribute and as input {}", name, index);
  const Value list = input(index);
  if (!is_integer(list.dtype()) || list.rank() > 1) {
    fail("input {} ({}) must be a list of integers, but is {}", index, name,
         to_string(list.type()));
  }
  return list;
}

Shape Node::dims(Builder& b, std::string_view name, size_t index) const {
  if (has(name) && !has_input(index)) return to_shape(integers(name));
  return elements_of(b, integer_list(name, index));
}

Sizes Node::known(Builder& b, std::string_view name, size_t index,
                  std::optional<Sizes> otherwise) const {
  if (!has_input(index) && (has(name) || otherwise)) return integers(name, std::move(otherwise));
  return b.known(integer_list(name, index)).integers();
}

Item constant_item(Builder& b, const StoredTensor& stored) {
  return stored.strings ? constant_strings(b, *stored.strings) : Item(b.constant(stored.get()));
}

}  // namespace kiln::onnx
