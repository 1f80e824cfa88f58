#include "import/tf/node.h"

#include "compose/shapes.h"
#include "import/tf/data_type.h"
#include "import/tf/lower.h"

namespace kiln::tf {

Value Node::input(size_t index) const {
  const Item& given = item(index);
  if (!given.is_tensor()) {
    fail("input {} must be a tensor of numbers, but is {}", index, given.describe());
  }
  return given.tensor();
}

Values Node::inputs(size_t begin, size_t end) const {
  Values values;
  for (size_t i = begin; i < end; ++i) values.push_back(input(i));
  return values;
}

Values Node::inputs() const { return inputs(0, std::max<size_t>(inputs_.size(), 1)); }

Value Node::integer_input(size_t index) const {
  const Value x = input(index);
  if (!is_integer(x.dtype())) {
    fail("input {} must hold integers, but is {}", index, to_string(x.type()));
  }
  return x;
}

Shape Node::dims(Builder& b, size_t index) const { return elements_of(b, integer_input(index)); }

Dim Node::dim(Builder& b, size_t index) const { return only_element_of(b, integer_input(index)); }

Sizes Node::known(Builder& b, size_t index) const {
  return b.known(integer_input(index)).integers();
}

int64_t Node::known_integer(Builder& b, size_t index) const {
  const Sizes all = known(b, index);
  if (all.size() != 1) fail("input {} must be one integer, but has {}", index, all.size());
  return all[0];
}

int Node::known_axis(Builder& b, size_t index, int rank) const {
  return resolve_axis(known_integer(b, index), rank);
}

bool Node::flag(std::string_view name, bool otherwise) const {
  return has(name) ? attribute<bool>(name, "true or false") : otherwise;
}

int64_t Node::output_count(std::string_view name, int64_t most) const {
  const int64_t count = integer(name);
  if (count < 0 || count > most) {
    fail("attribute \"{}\" is {}, but must be from 0 to {}", name, count, most);
  }
  return count;
}

DType Node::dtype(std::string_view name, std::optional<DType> otherwise) const {
  return otherwise && !has(name) ? *otherwise
                                 : to_dtype(attribute<proto::DataType>(name, "an element type"));
}

proto::PartialShape Node::shape(std::string_view name) const {
  return has(name) ? attribute<proto::PartialShape>(name, "a shape") : std::nullopt;
}

const std::string& Node::function(std::string_view name) const {
  return attribute<proto::FunctionName>(name, "a function").name;
}

Sizes Node::integers(std::string_view name, std::optional<Sizes> otherwise) const {
  if (otherwise && !has(name)) return std::move(*otherwise);
  return attribute<proto::List>(name, "a list of integers").integers;
}

const proto::List& Node::list(std::string_view name) const {
  static const proto::List empty;
  return has(name) ? attribute<proto::List>(name, "a list") : empty;
}

Items Node::call(std::string_view attribute, Builder& b, const Items& arguments) const {
  return scope_.call(function(attribute), b, arguments);
}

Items Node::call(const proto::FunctionName& function, Builder& b, const Items& arguments) const {
  return scope_.call(function.name, b, arguments);
}

}  // namespace kiln::tf
