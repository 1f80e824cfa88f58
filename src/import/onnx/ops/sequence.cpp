// Sequences and optionals. The presence of an optional is known during import: see Item.
#include <algorithm>

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/flow.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"
#include "ops/movement.h"
#include "ops/unknowable.h"

namespace kiln::onnx {
namespace {

// Up to so many parts of a tensor are each a value of their own, so that their sizes stay fixed.
constexpr int64_t kFewParts = 16;
constexpr int64_t kMaxListedParts = 1 << 16;

Items identity(const Node& node, Builder& /*b*/) { return {node.item(0)}; }

Items sequence_empty(const Node& /*node*/, Builder& /*b*/) { return {Sequence()}; }

Items sequence_construct(const Node& node, Builder& /*b*/) { return {Sequence::of(node.inputs())}; }

Value sequence_length(const Node& node, Builder& b) {
  return b.from_dim(node.item(0).sequence().length());
}

Value position_in(const Node& node, Builder& b, size_t index) {
  const Value position = as_scalar(b, node.input(index));
  if (!is_integer(position.dtype())) {
    fail("the position must be an integer, but is {}", name(position.dtype()));
  }
  return position;
}

// Counts from the front. `last` is the default, and the greatest position that is allowed.
Dim place_in(const Node& node, Builder& b, size_t index, const Dim& last) {
  const Sequence& sequence = node.item(0).sequence();
  Dim position = node.has_input(index) ? only_element_of(b, position_in(node, b, index)) : last;
  if (node.has_input(index) && sequence.is_listed() &&
      (position.is_constant() || position.from_inputs() || !leaves_length_open(node.freedom()))) {
    position = b.known(position);
  }
  const Dim place = resolve_position(b, position, sequence.length(), last);
  return node.has_input(index) ? place : last;
}

Items sequence_insert(const Node& node, Builder& b) {
  const Sequence& sequence = node.item(0).sequence();
  const Sequence element = Sequence::of({node.input(1)});
  if (!node.has_input(2)) return {sequence + element};
  const Dim place = place_in(node, b, 2, sequence.length());
  const auto [front, back] = sequence.around(b, place, place);
  return {front + element + back};
}

Items sequence_erase(const Node& node, Builder& b) {
  const Sequence& sequence = node.item(0).sequence();
  const Dim place = place_in(node, b, 1, sequence.length() - 1);
  const auto [front, back] = sequence.around(b, place, place + 1);
  return {front + back};
}

// An element of a list that `Builder::known` can see, as it cannot the result of a branch.
Value transparent_element(Builder& b, const Sequence& list, Value position) {
  const std::vector<Chunk>& chunks = list.chunks();
  if (std::ranges::count(chunks, chunks[0].element, &Chunk::element) == std::ssize(chunks))
    return Sequence({list.pack(b)}).at(b, position);
  try {
    position = b.constant(b.known(position));
  } catch (const Error& error) {
    if (!is_about_unknowable(error.what())) throw;
  }
  return list.at(b, position);
}

Value sequence_at(const Node& node, Builder& b) {
  const Sequence& sequence = node.item(0).sequence();
  const Value position = position_in(node, b, 1);
  const bool has_choice = constant_of(position) == nullptr && sequence.chunks().size() > 1;
  return has_choice && sequence.is_listed() && !leaves_length_open(node.freedom())
             ? transparent_element(b, sequence, position)
             : sequence.at(b, position);
}

bool lists_parts(const Node& node, const Dim& count) {
  return (count.is_constant() && count.constant() <= kFewParts) ||
         !leaves_length_open(node.freedom());
}

// The value of every element of an integer tensor, if that is plain to see.
std::optional<int64_t> repeated_value(Value x) {
  if (x.made_by<Broadcast>() != nullptr) x = x.node()->input(0);
  const Sizes all = constant_of(x) != nullptr ? constant_of(x)->integers() : Sizes();
  const bool is_repeated = !all.empty() && std::ranges::count(all, all[0]) == std::ssize(all);
  return is_repeated ? std::optional(all[0]) : std::nullopt;
}

Sequence equal_parts(Builder& b, Value x, int axis, const Dim& count, int64_t size,
                     bool keeps_axis) {
  b.require(equal(count * size, x.dim(axis)), "the sizes add up to {}, but axis {} has {}",
            {count * size, axis, x.dim(axis)});
  Shape shape = x.shape();
  shape[axis] = count;
  if (keeps_axis) shape.insert(shape.begin() + axis + 1, size);
  x = b.reshape(x, shape);
  x = b.transpose(x, inverse(first_axis_to(axis, x.rank())));
  return Sequence({Chunk::packed({x.dtype(), sizes_between(x, 1, x.rank())}, {x})});
}

Sequence parts_of_sizes(const Node& node, Builder& b, Value x, int axis) {
  const Value sizes = node.input(1);
  if (sizes.rank() > 1 || !is_integer(sizes.dtype()) || lists_parts(node, sizes.dim(0)))
    return Sequence::of(split(b, x, axis, node.dims(b, "split", 1)));
  const int64_t size = repeated_value(sizes).value_or(0);
  return size > 0 ? equal_parts(b, x, axis, sizes.dim(0), size, /*keeps_axis=*/true)
                  : Sequence::split(b, x, axis, sizes);
}

// The last part takes what is left.
Sequence listed_parts(Builder& b, Value x, int axis, int64_t size, bool keeps_axis) {
  const int64_t count = b.known(ceil_div(x.dim(axis), size));
  if (count > kMaxListedParts)
    fail("there are {} parts, but at most {} are supported", count, kMaxListedParts);
  Shape sizes(count, size);
  if (count > 0) sizes.back() = x.dim(axis) - Dim(size) * (count - 1);
  Values parts = split(b, x, axis, sizes);
  for (Value& part : parts) part = keeps_axis ? part : squeeze(b, part, {axis});
  return Sequence::of(parts);
}

Items split_to_sequence(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 0);
  if (node.has_input(1) && node.input(1).rank() > 0) return {parts_of_sizes(node, b, x, axis)};
  const int64_t size = node.known(b, "split", 1, Sizes{1})[0];
  if (size < 1) fail("split is {}, but must be positive", size);
  // The specification ignores `keepdims` wherever `split` is given, but PyTorch writes `unbind`
  // with a split of 1, and ONNX Runtime drops the axis for that.
  const bool keeps_axis = size != 1 || node.flag("keepdims", true);
  const Dim count = ceil_div(x.dim(axis), size);
  if (lists_parts(node, count)) return {listed_parts(b, x, axis, size, keeps_axis)};
  if (count * size == x.dim(axis)) return {equal_parts(b, x, axis, count, size, keeps_axis)};
  const Expr left = x.dim(axis) - positions(b, count, 0, 1) * Dim(size);
  return {Sequence::split(b, x, axis, min(left, Dim(size)))};
}

Value concat_from_sequence(const Node& node, Builder& b) {
  return node.item(0).sequence().concat(b, node.integer("axis"), node.flag("new_axis"));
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
