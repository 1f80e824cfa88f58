// Sequences and optionals. Their lengths and presence are known during import: see Item.
#include <algorithm>

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"

namespace kiln::onnx {
namespace {

// Each element of a sequence is a value of its own in the graph.
constexpr int64_t kMaxParts = 1 << 16;

Items identity(const Node& node, Builder& /*b*/) { return {node.item(0)}; }

Items sequence_of(Values elements) {
  for (const Value element : elements) {
    if (element.dtype() == elements[0].dtype()) continue;
    fail("a sequence cannot hold both {} and {}", name(elements[0].dtype()), name(element.dtype()));
  }
  return {Item::sequence(std::move(elements))};
}

Items sequence_empty(const Node& /*node*/, Builder& /*b*/) { return sequence_of({}); }

Items sequence_construct(const Node& node, Builder& /*b*/) { return sequence_of(node.inputs()); }

Value sequence_length(const Node& node, Builder& b) {
  return b.from_dim(std::ssize(node.item(0).elements()));
}

Value position_in(const Node& node, Builder& b, size_t index) {
  const Value position = as_scalar(b, node.input(index));
  if (!is_integer(position.dtype())) {
    fail("the position must be an integer, but is {}", name(position.dtype()));
  }
  return position;
}

// Counts from the front. `last` is the greatest position that is allowed.
int64_t resolve_position(int64_t position, const Values& elements, int64_t last) {
  const int64_t length = std::ssize(elements);
  if (position < -length || position > last) {
    fail("position {} is out of range for a sequence of length {}", position, length);
  }
  return position < 0 ? position + length : position;
}

int64_t known_position(const Node& node, Builder& b, size_t index, int64_t last) {
  const int64_t position =
      node.has_input(index) ? b.known(position_in(node, b, index)).integers()[0] : last;
  return resolve_position(position, node.item(0).elements(), last);
}

Items sequence_insert(const Node& node, Builder& b) {
  Values elements = node.item(0).elements();
  elements.insert(elements.begin() + known_position(node, b, 2, std::ssize(elements)),
                  node.input(1));
  return sequence_of(std::move(elements));
}

Items sequence_erase(const Node& node, Builder& b) {
  Values elements = node.item(0).elements();
  elements.erase(elements.begin() + known_position(node, b, 1, std::ssize(elements) - 1));
  return sequence_of(std::move(elements));
}

Value stack(Builder& b, Values parts, int axis) {
  for (Value& part : parts) part = unsqueeze(b, part, {axis});
  return b.concat(parts, axis);
}

// Whether some run may give the two one shape.
bool may_agree(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Dim& m, const Dim& n) { return equal(m, n).proved() != false; });
}

Value sequence_at(const Node& node, Builder& b) {
  const Values& elements = node.item(0).elements();
  if (elements.empty()) fail("the sequence is empty");
  const Value position = position_in(node, b, 1);
  const auto all_shapes = [&](auto agree) {
    return std::all_of(elements.begin(), elements.end(),
                       [&](Value x) { return agree(x.shape(), elements[0].shape()); });
  };
  const auto gather = [&] { return take(b, stack(b, elements, 0), position, 0); };
  if (constant_of(position) == nullptr && all_shapes(std::equal_to())) return gather();

  int64_t known = 0;
  try {
    known = b.known(position).integers()[0];
  } catch (const Error&) {
    // The position depends on data, so each run must give the elements one shape.
    if (!all_shapes(may_agree)) throw;
    return gather();
  }
  return elements[resolve_position(known, elements, std::ssize(elements) - 1)];
}

// The last part takes what is left.
Shape parts_of_size(Builder& b, const Dim& total, int64_t size) {
  if (size < 1) fail("split is {}, but must be positive", size);
  const int64_t count = b.known(ceil_div(total, size));
  if (count > kMaxParts) fail("there are {} parts, but at most {} are supported", count, kMaxParts);
  Shape sizes(count, size);
  if (count > 0) sizes.back() = total - Dim(size) * (count - 1);
  return sizes;
}

Items split_to_sequence(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 0);
  if (node.has_input(1) && node.input(1).rank() > 0) {
    return sequence_of(split(b, x, axis, node.dims(b, "split", 1)));
  }
  const int64_t size = node.known(b, "split", 1, Sizes{1})[0];
  Values parts = split(b, x, axis, parts_of_size(b, x.dim(axis), size));
  // The specification ignores `keepdims` wherever `split` is given, but PyTorch writes `unbind`
  // with a split of 1, and ONNX Runtime drops the axis for that.
  if (size == 1 && !node.flag("keepdims", true)) {
    for (Value& part : parts) part = squeeze(b, part, {axis});
  }
  return sequence_of(std::move(parts));
}

Value concat_from_sequence(const Node& node, Builder& b) {
  const Values& parts = node.item(0).elements();
  if (parts.empty()) fail("the sequence is empty");
  const int rank = parts[0].rank();
  for (const Value part : parts) {
    if (part.rank() != rank) fail("the sequence holds both rank {} and rank {}", rank, part.rank());
  }
  const int64_t axis = node.integer("axis");
  return node.flag("new_axis") ? stack(b, parts, resolve_axis(axis, rank + 1))
                               : b.concat(parts, resolve_axis(axis, rank));
}

Items optional(const Node& node, Builder& /*b*/) {
  return {node.has_input(0) ? node.item(0) : Item::none()};
}

Value optional_has_element(const Node& node, Builder& b) {
  return b.scalar(DType::Bool, node.has_input(0) && !node.item(0).is_none() ? 1 : 0);
}

Items optional_get_element(const Node& node, Builder& /*b*/) {
  if (node.item(0).is_none()) fail("the optional \"{}\" is absent", node.input_name(0));
  return {node.item(0)};
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", 11, concat_from_sequence},
      {"Identity", 1, identity},
      {"Optional", 15, optional},
      {"OptionalGetElement", 15, optional_get_element},
      {"OptionalHasElement", 15, optional_has_element},
      {"SequenceAt", 11, sequence_at},
      {"SequenceConstruct", 11, sequence_construct},
      {"SequenceEmpty", 11, sequence_empty},
      {"SequenceErase", 11, sequence_erase},
      {"SequenceInsert", 11, sequence_insert},
      {"SequenceLength", 11, sequence_length},
      {"SplitToSequence", 11, split_to_sequence},
  };
}

}  // namespace kiln::onnx
