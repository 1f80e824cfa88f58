#include "import/onnx/sequence.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/shapes.h"

namespace kiln::onnx {
namespace {

using Layout = Chunk::Layout;

// Among up to so many tensors, branches cost less than copying all of them for a gather.
constexpr size_t kFewChoices = 8;

int first_varying_axis(const ElementType& element) {
  return static_cast<int>(std::ranges::find(element.shape, Dim(kVaries)) - element.shape.begin());
}

Value no_rows(Builder& b, DType dtype, const Shape& row) {
  return fill(b, b.scalar(dtype, 0), joined({0}, row));
}

Dim total(Builder& b, Reduction reduction, Value x) {
  return only_element_of(b, b.reduce(reduction, x, all_axes(x.rank())));
}

// A gather checks the position.
Value element_at(Builder& b, const Chunk& chunk, Value position) {
  if (chunk.layout == Layout::Single) return chunk.data;
  if (chunk.layout == Layout::Stacked) return take(b, chunk.data, position, 0);
  const Shape row = b.dims(take(b, chunk.table, position, 0));
  if (chunk.layout == Layout::Split)
    return b.slice(chunk.data, first_varying_axis(chunk.element), row[0], row[1]);
  Shape shape = chunk.element.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kVaries) shape[axis] = row[1 + axis];
  }
  return b.reshape(b.slice(chunk.data, 0, row[0], element_count(shape)), shape);
}

bool is_worth_stacking(const Sequence& sequence) {
  const std::vector<Chunk>& chunks = sequence.chunks();
  const auto is_like_first = [&](const Chunk& x) { return x.element == chunks[0].element; };
  return chunks.size() > kFewChoices && sequence.is_listed() &&
         std::ranges::all_of(chunks, is_like_first);
}

// `index` is in range. Halving keeps the nest of branches shallow.
Value search(Builder& b, const Sequence& sequence, Value index) {
  const size_t count = sequence.chunks().size();
  if (count == 1) return element_at(b, sequence.chunks()[0], index);
  if (is_worth_stacking(sequence)) return element_at(b, sequence.pack(b), index);
  const Sequence front = sequence.chunks_between(0, count / 2);
  const auto in_front = [&](Builder& inner) { return Values{search(inner, front, index)}; };
  const auto in_back = [&](Builder& inner) {
    const Value rest = Expr(inner, index) - front.length();
    return Values{search(inner, sequence.chunks_from(count / 2), rest)};
  };
  return conditional(b, Expr(b, index) < front.length(), in_front, in_back)[0];
}

// Appends what `rows` gives for each element to the tensors `start`, whose state it sees.
using ElementRows = std::function<Values(Builder&, Value element, const Values& so_far)>;
Values collect(Builder& b, const Chunk& chunk, const Values& start, const ElementRows& rows) {
  const auto body = [&](Builder& inner, Value iteration, const Values& so_far) {
    return LoopState{.carried = rows(inner, element_at(inner, chunk, iteration), so_far)};
  };
  return loop(b, chunk.length(), {.carried = start, .growing = start.size()}, body);
}

Value moved(Builder& b, Value table, const Dim& distance) {
  if (distance == 0) return table;
  Shape offsets(table.dim(1).constant(), 0);
  offsets[0] = distance;
  return Expr(b, table) + b.from_dims(offsets);
}

// The data and the table of the ragged layout.
Values as_ragged(Builder& b, const Chunk& chunk, const Dim& first_start) {
  const Shape& shape = chunk.element.shape;
  switch (chunk.layout) {
    case Layout::Single:
      return {as_vector(b, chunk.data),
              unsqueeze(b, b.from_dims(joined({first_start}, shape)), {0})};
    case Layout::Stacked: {
      const Value starts = positions(b, chunk.length(), 0, 2) * element_count(shape) + first_start;
      const Value shapes = b.broadcast(b.from_dims(shape), {chunk.length(), std::ssize(shape)});
      return {as_vector(b, chunk.data), b.concat({starts, shapes}, 1)};
    }
    case Layout::Split:
      return collect(b, chunk, Sequence().pack(b, chunk.element).tensors(),
                     [&](Builder& inner, Value element, const Values& so_far) {
                       return as_ragged(inner, Chunk::single(element),
                                        first_start + so_far[0].dim(0));
                     });
    default: return {chunk.data, moved(b, chunk.table, first_start)};
  }
}

// The elements of a packed chunk from `begin` to `end`.
Sequence part(Builder& b, const Chunk& chunk, const Dim& begin, const Dim& end) {
  if (begin == end) return {};
  if (chunk.layout == Layout::Stacked)
    return Sequence({Chunk::packed(chunk.element, {b.slice(chunk.data, 0, begin, end - begin)})});
  const auto size_of_rows = [&](Value table) {
    const Value shapes = b.slice(table, 1, 1, chunk.element.rank());
    return total(b, Reduction::Sum, b.reduce(Reduction::Product, shapes, {1}));
  };
  const Value table = b.slice(chunk.table, 0, begin, end - begin);
  const Dim start = begin == 0 ? 0 : size_of_rows(b.slice(chunk.table, 0, 0, begin));
  const Value data = b.slice(chunk.data, 0, start, size_of_rows(table));
  return Sequence({Chunk::packed(chunk.element, {data, moved(b, table, -start)})});
}

Value sizes_on(Builder& b, const Chunk& ragged, int axis) {
  return b.slice(ragged.table, 1, 1 + axis, 1);
}

// Checks that the elements, of which there is at least one, differ on no axis but `free_axis`.
Chunk with_common_sizes(Builder& b, Chunk chunk, std::optional<int> free_axis) {
  for (int axis = 0; axis < chunk.element.rank(); ++axis) {
    Dim& size = chunk.element.shape[axis];
    if (size != kVaries || axis == free_axis) continue;
    size = max(total(b, Reduction::Max, sizes_on(b, chunk, axis)), 0);
    const Dim least = total(b, Reduction::Min, sizes_on(b, chunk, axis));
    b.require(equal(least, size), "the sequence's tensors have sizes {} and {} on axis {}",
              {least, size, axis});
  }
  if (chunk.layout == Layout::Stacked || is_ragged(chunk.element)) return chunk;
  return Chunk::packed(chunk.element,
                       {b.reshape(chunk.data, joined({chunk.length()}, chunk.element.shape))});
}

// Of elements that differ on `axis` alone.
Value concat_ragged(Builder& b, const Chunk& chunk, int axis) {
  Shape shape = chunk.element.shape;
  if (element_count(Shape(shape.begin(), shape.begin() + axis)) == 1) {
    shape[axis] = max(total(b, Reduction::Sum, sizes_on(b, chunk, axis)), 0);
    return b.reshape(chunk.data, shape);
  }
  shape.erase(shape.begin() + axis);
  const Axes order = first_axis_to(axis, chunk.element.rank());
  const auto rows = [&](Builder& inner, Value element, const Values& /*so_far*/) {
    return Values{inner.transpose(element, inverse(order))};
  };
  return b.transpose(collect(b, chunk, {no_rows(b, chunk.element.dtype, shape)}, rows)[0], order);
}

Value concat_listed(Builder& b, Values parts, int axis, bool is_new_axis) {
  for (Value& x : parts) x = is_new_axis ? unsqueeze(b, x, {axis}) : x;
  return b.concat(parts, axis);
}

}  // namespace

bool is_ragged(const ElementType& element) { return first_varying_axis(element) < element.rank(); }

Chunk Chunk::packed(const ElementType& element, const Values& tensors) {
  if (is_ragged(element)) return {Layout::Ragged, element, tensors[0], tensors[1]};
  return {Layout::Stacked, element, tensors[0]};
}

Dim Chunk::length() const { return layout == Layout::Single ? 1 : (table ? table : data).dim(0); }

Sequence Sequence::of(const Values& elements) {
  Sequence sequence;
  for (const Value x : elements) sequence = std::move(sequence) + Sequence({Chunk::single(x)});
  return sequence;
}

Sequence Sequence::split(Builder& b, Value x, int axis, Value sizes) {
  sizes = unsqueeze(b, b.cast(sizes, DType::I64), {1});
  const Dim least = total(b, Reduction::Min, sizes);
  b.require(at_least(least, 0), "the size {} must not be negative", {least});
  const Dim sum = total(b, Reduction::Sum, sizes);
  b.require(equal(sum, x.dim(axis)), "the sizes add up to {}, but axis {} has {}",
            {sum, axis, x.dim(axis)});
  ElementType element = x.type();
  element.shape[axis] = kVaries;
  const Value starts = cumulate(b, Reduction::Sum, sizes, 0, {.exclusive = true});
  return Sequence({{Layout::Split, element, x, b.concat({starts, sizes}, 1)}});
}

Dim Sequence::length() const {
  Dim length = 0;
  for (const Chunk& chunk : chunks_) length += chunk.length();
  return length;
}

bool Sequence::is_listed() const {
  return std::ranges::all_of(chunks_, [](const Chunk& x) { return x.layout == Layout::Single; });
}

Values Sequence::tensors() const {
  Values all;
  for (const Chunk& chunk : chunks_) std::ranges::copy(chunk.tensors(), std::back_inserter(all));
  return all;
}

Sequence Sequence::holding(const Values& tensors) const {
  Sequence result = *this;
  auto next = tensors.begin();
  for (Chunk& chunk : result.chunks_) {
    chunk.data = *next++;
    if (chunk.table) chunk.table = *next++;
    if (chunk.layout == Layout::Single) chunk.element = chunk.data.type();
  }
  return result;
}

std::optional<ElementType> Sequence::element_type(std::optional<ElementType> other) const {
  for (const Chunk& chunk : chunks_) {
    const ElementType& own = chunk.element;
    if (!other) other = own;
    if (other->dtype != own.dtype)
      fail("a sequence cannot hold both {} and {}", name(other->dtype), name(own.dtype));
    if (other->rank() != own.rank())
      fail("the sequence holds both rank {} and rank {}", other->rank(), own.rank());
    for (int axis = 0; axis < own.rank(); ++axis) {
      if (other->shape[axis] != own.shape[axis]) other->shape[axis] = kVaries;
    }
  }
  return other;
}

size_t Sequence::shared_chunks(const Sequence& other) const {
  return std::ranges::mismatch(chunks_, other.chunks_).in1 - chunks_.begin();
}

Sequence Sequence::chunks_between(size_t begin, size_t end) const {
  const auto all = std::span(chunks_).subspan(begin, end - begin);
  return Sequence(std::vector(all.begin(), all.end()));
}

Sequence operator+(Sequence front, const Sequence& back) {
  for (const Chunk& chunk : back.chunks_) {
    const DType dtype = front.chunks_.emplace_back(chunk).element.dtype;
    const DType first = front.chunks_[0].element.dtype;
    if (dtype != first) fail("a sequence cannot hold both {} and {}", name(first), name(dtype));
  }
  return front;
}

Value Sequence::at(Builder& b, Value position) const {
  if (chunks_.empty()) fail("the sequence is empty");
  if (chunks_.size() == 1 && !is_listed()) return element_at(b, chunks_[0], position);
  const Dim count = length();
  const Dim place = resolve_position(b, only_element_of(b, position), count, count - 1);
  if (place.is_constant() && is_listed()) return chunks_[place.constant()].data;
  // As a size, a position that is an input would be specialised on.
  const Expr given = Expr(b, position).cast(DType::I64);
  return search(b, *this, select(given < 0, given + count, given));
}

std::pair<Sequence, Sequence> Sequence::around(Builder& b, const Dim& begin, const Dim& end) const {
  Shape bounds = {0};
  for (const Chunk& chunk : chunks_) bounds.push_back(bounds.back() + chunk.length());
  const size_t first = std::ranges::find(bounds, begin) - bounds.begin();
  const size_t last = std::ranges::find(bounds, end) - bounds.begin();
  if (first < bounds.size() && last < bounds.size())
    return {chunks_between(0, first), chunks_from(last)};
  if (chunks_.empty()) return {};
  const Chunk all = pack(b);
  return {part(b, all, 0, begin), part(b, all, end, bounds.back())};
}

Value Sequence::concat(Builder& b, int64_t given_axis, bool is_new_axis) const {
  b.require(at_least(length(), 1), "the sequence is empty");
  const int rank = element_type().value().rank();
  const int axis = resolve_axis(given_axis, rank + (is_new_axis ? 1 : 0));
  if (is_listed()) return concat_listed(b, tensors(), axis, is_new_axis);

  const Chunk all = with_common_sizes(b, pack(b), is_new_axis ? std::nullopt : std::optional(axis));
  if (all.layout == Layout::Ragged) return concat_ragged(b, all, axis);
  const Value stack = b.transpose(all.data, first_axis_to(axis, rank + 1));
  if (is_new_axis) return stack;
  Shape shape = all.element.shape;
  shape[axis] *= all.length();
  return b.reshape(stack, shape);
}

Chunk Sequence::pack(Builder& b, const ElementType& element, const Dim& first_start) const {
  if (!is_ragged(element)) {
    Values stacks;
    for (const Chunk& chunk : chunks_)
      stacks.push_back(chunk.layout == Layout::Single ? unsqueeze(b, chunk.data, {0}) : chunk.data);
    if (stacks.empty()) stacks = {no_rows(b, element.dtype, element.shape)};
    return Chunk::packed(element, {b.concat(stacks, 0)});
  }
  Values data = {no_rows(b, element.dtype, {})};
  Values tables = {no_rows(b, DType::I64, {1 + element.rank()})};
  Dim start = first_start;
  for (const Chunk& chunk : chunks_) {
    const Values ragged = as_ragged(b, chunk, start);
    start += data.emplace_back(ragged[0]).dim(0);
    tables.push_back(ragged[1]);
  }
  return Chunk::packed(element, {b.concat(data, 0), b.concat(tables, 0)});
}

Chunk Sequence::pack(Builder& b) const { return pack(b, element_type().value()); }

Axes first_axis_to(int64_t axis, int rank) {
  Axes order = axis_range(1, rank);
  order.insert(order.begin() + resolve_axis(axis, rank), 0);
  return order;
}

ElementType seen_outside(ElementType element, const SizeFilter& inner) {
  std::ranges::replace_if(element.shape, inner, Dim(kVaries));
  return element;
}

Dim resolve_position(Builder& b, const Dim& position, const Dim& length, const Dim& last) {
  const std::string message = "position {} is out of range for a sequence of length {}";
  b.require(at_least(position, -length), message, {position, length});
  b.require(at_most(position, last), message, {position, length});
  return position + (!at_least(position, 0)).indicator() * length;
}

}  // namespace kiln::onnx
