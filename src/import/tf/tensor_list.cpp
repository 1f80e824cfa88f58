#include "import/tf/tensor_list.h"

#include <algorithm>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/tf/strict_index.h"
#include "ops/constant.h"
#include "ops/indexing.h"

namespace kiln::tf {
namespace {

bool is_unknown(const Dim& size) { return size.upper() < 0; }

Shape tail(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

Value zeros(Builder& b, DType dtype, const Shape& shape) {
  return fill(b, b.scalar(dtype, 0), shape);
}

Dim total(Builder& b, Reduction reduction, Value vector) {
  return only_element_of(b, b.reduce(reduction, vector, {0}));
}

// Whether `x` is a cast of positions, or has been multiplied by 1 or moved by 0, as a range is.
bool keeps_values(Value x) {
  if (x.made_by<Cast>() != nullptr) return x.dtype() == DType::I32 || x.dtype() == DType::I64;
  const auto* op = x.made_by<Pointwise>();
  if (op == nullptr || (op->fn != Fn::Add && op->fn != Fn::Mul)) return false;
  return scalar_of(x.node()->input(1)) == (op->fn == Fn::Mul ? 1 : 0);
}

// Whether `indices` is plainly 0, 1, ..., count - 1.
bool counts_up(Value indices, const Dim& count) {
  if (indices.shape() != Shape{count}) return false;
  if (const Tensor* constant = constant_of(indices)) {
    int64_t expected = 0;
    const Sizes all = constant->integers();
    return std::all_of(all.begin(), all.end(), [&](int64_t index) { return index == expected++; });
  }
  while (keeps_values(indices)) indices = indices.node()->input(0);
  return indices.made_by<Iota>() != nullptr && indices.dim(0) == count;
}

Dim position_in(Builder& b, Value index, const Dim& length) {
  const Dim position = only_element_of(b, index);
  const std::string message = "index {} is out of range for a list of {} elements";
  b.require(at_least(position, 0), message, {position, length});
  b.require(at_least(length, position + 1), message, {position, length});
  return position;
}

// `x` with `part` in place of `count` rows from `start` on.
Value splice(Builder& b, Value x, const Dim& start, const Dim& count, Value part) {
  const Dim end = start + count;
  return b.concat({b.slice(x, 0, 0, start), part, b.slice(x, 0, end, x.dim(0) - end)}, 0);
}

// `x` cut short, or followed by zeros.
Value with_rows(Builder& b, Value x, const Dim& count) {
  const Dim kept = min(x.dim(0), count);
  const Value rest = zeros(b, x.dtype(), joined({count - kept}, tail(x.shape())));
  return b.reshape(b.concat({b.slice(x, 0, 0, kept), rest}, 0), joined({count}, tail(x.shape())));
}

Value with_row(Builder& b, Value x, Value index, Value row) {
  row = unsqueeze(b, row, {0});
  if (constant_of(index) != nullptr) return splice(b, x, position_in(b, index, x.dim(0)), 1, row);
  const Value place = strict(b, place_at(b, index, 0, x.rank()), x.dim(0));
  return b.add(Scatter{{0}, std::nullopt}, {x, row, place});
}

// Where element `position` of a ragged list starts.
Dim rows_before(Builder& b, Value lengths, const Dim& position) {
  return total(b, Reduction::Sum, b.slice(lengths, 0, 0, position));
}

Value as_element(Builder& b, Value x, const Shape& shape) {
  require_shape(b, "an element of the list", x, shape);
  return b.reshape(x, shape);
}

Value as_index(Builder& b, Value index) {
  if (!is_integer(index.dtype())) fail("an index must be an integer, not {}", name(index.dtype()));
  return as_scalar(b, index);
}

}  // namespace

ShapeHint merged(ShapeHint first, const ShapeHint& second) {
  if (!first || !second) return first ? first : second;
  if (first->size() != second->size())
    fail("the list's elements have rank {}, and not {}", first->size(), second->size());
  for (size_t axis = 0; axis < first->size(); ++axis) {
    if (is_unknown((*first)[axis])) (*first)[axis] = (*second)[axis];
  }
  return first;
}

std::string TensorList::describe() const { return format("a list of {} tensors", name(dtype_)); }

Dim TensorList::length() const { return tensors_.empty() ? length_ : tensors_.back().dim(0); }

ShapeHint TensorList::element_shape() const {
  if (layout() == Layout::Blank) return hint_;
  const Shape rest = tail(tensors_[0].shape());
  return layout() == Layout::Stacked ? rest : joined({-1}, rest);
}

TensorList TensorList::holding(Values tensors) const {
  TensorList list(dtype_, length_, hint_, grows_);
  list.tensors_ = std::move(tensors);
  return list;
}

TensorList TensorList::hinted(const ShapeHint& element) const {
  TensorList list = *this;
  list.hint_ = merged(hint_, element);
  return list;
}

TensorList TensorList::growing(bool grows) const {
  TensorList list = *this;
  list.grows_ = grows;
  return list;
}

void TensorList::check_type(Value element) const {
  if (element.dtype() != dtype_) fail("{} cannot hold {}", describe(), to_string(element.type()));
}

// Gives a blank list its tensors.
TensorList TensorList::zeroed(Builder& b, const ShapeHint& element) const {
  if (layout() != Layout::Blank) return *this;
  const ShapeHint shape = merged(element, hint_);
  if (!shape) fail("nothing has been written to the list, and it declares no shape of elements");
  if (std::none_of(shape->begin(), shape->end(), is_unknown))
    return holding({zeros(b, dtype_, joined({length_}, *shape))});
  const Shape rest = tail(*shape);
  if (std::any_of(rest.begin(), rest.end(), is_unknown)) {
    fail("the list's elements have shape {}, but only their first size may be unknown or vary",
         to_string(*shape));
  }
  return holding({zeros(b, dtype_, joined({0}, rest)), zeros(b, DType::I64, {length_})});
}

TensorList TensorList::in_form(Builder& b, const Form& form) const {
  if (layout() >= form.layout) return *this;
  const TensorList list = zeroed(b, form.element);
  return list.layout() >= form.layout ? list : holding(list.concat(b));
}

// The list in a layout that can take an element of this shape.
TensorList TensorList::ready_for(Builder& b, const Shape& element) const {
  TensorList list = length() == 0 ? resize(b, 0).zeroed(b, element) : zeroed(b, element);
  const Shape held = tail(list.tensors_[0].shape());
  if (list.layout() == Layout::Ragged || held.empty() || element.empty()) return list;
  const Condition fits = equal(held[0], element[0]);
  const bool is_decidable = fits.proved() || fits.value.from_inputs();
  return is_decidable && b.decide(fits, true) ? list : holding(list.concat(b));
}

Value TensorList::read(Builder& b, Value index) const {
  index = as_index(b, index);
  const TensorList list = zeroed(b, hint_);
  const Values& held = list.tensors_;
  if (list.layout() == Layout::Stacked) {
    if (constant_of(index) != nullptr) position_in(b, index, length());
    return take(b, held[0], strict(b, index, length()), 0);
  }
  const Dim start = rows_before(b, held[1], position_in(b, index, length()));
  return b.slice(held[0], 0, start, only_element_of(b, take(b, held[1], index, 0)));
}

Value TensorList::gather(Builder& b, Value indices) const {
  if (counts_up(indices, length())) return stack(b);
  return take(b, stack(b), strict(b, indices, length()), 0);
}

Value TensorList::stack(Builder& b) const {
  const TensorList list = zeroed(b, hint_);
  const Values& held = list.tensors_;
  if (list.layout() == Layout::Stacked) return held[0];
  const Dim size = max(total(b, Reduction::Max, with_rows(b, held[1], length() + 1)), 0);
  b.require(equal(size * length(), held[0].dim(0)),
            "the list's elements differ in shape, so they cannot be stacked");
  return b.reshape(held[0], joined({length(), size}, tail(held[0].shape())));
}

Values TensorList::concat(Builder& b) const {
  const TensorList list = zeroed(b, hint_);
  if (list.layout() == Layout::Ragged) return list.tensors_;
  const Value x = list.tensors_[0];
  if (x.rank() < 2) fail("the list's elements are scalars, but must have an axis to be joined on");
  return {b.reshape(x, joined({x.dim(0) * x.dim(1)}, tail(tail(x.shape())))),
          fill(b, b.from_dim(x.dim(1)), {x.dim(0)})};
}

TensorList TensorList::write(Builder& b, Value index, Value element) const {
  check_type(element);
  index = as_index(b, index);
  TensorList list = ready_for(b, element.shape());
  const Value before = list.tensors_[0];
  if (grows_) list = list.resize(b, max(max(length(), only_element_of(b, index) + 1), 1));
  const Values held = list.tensors_;
  const Shape rest = tail(held[0].shape());
  if (list.layout() == Layout::Stacked) {
    element = as_element(b, element, rest);
    list = holding({with_row(b, held[0], index, element)});
    list.last_write_ = {before, index, element};
    return list;
  }
  element = as_element(b, element, joined({element.rank() > 0 ? element.dim(0) : 1}, rest));
  const Dim start = rows_before(b, held[1], position_in(b, index, list.length()));
  const Dim replaced = only_element_of(b, take(b, held[1], index, 0));
  return holding({splice(b, held[0], start, replaced, element),
                  with_row(b, held[1], index, b.from_dim(element.dim(0)))});
}

TensorList TensorList::scatter(Builder& b, Value indices, Value elements) const {
  check_type(elements);
  if (elements.rank() == 0) fail("a scalar cannot be taken apart into the elements of a list");
  require_shape(b, "the tensor of indices", indices, {elements.dim(0)});
  const Dim count = elements.dim(0);
  if (counts_up(indices, count) &&
      (length() == count || (grows_ && always(at_most(length(), count)))))
    return holding({elements});
  const Dim needed = grows_ ? max(total(b, Reduction::Max, indices), -1) + 1 : 0;
  const TensorList list = resize(b, max(length(), needed)).zeroed(b, tail(elements.shape()));
  const Value places = unsqueeze(b, strict(b, indices, list.length()), {1});
  return holding({scatter_nd(b, list.stack(b), places, elements)});
}

TensorList TensorList::split(Builder& b, Value rows, Value lengths) const {
  check_type(rows);
  if (rows.rank() == 0 || lengths.rank() != 1)
    fail("cannot split {} by the lengths {}", to_string(rows.type()), to_string(lengths.type()));
  lengths = b.cast(lengths, DType::I64);
  const Dim sum = total(b, Reduction::Sum, lengths);
  b.require(equal(sum, rows.dim(0)), "the lengths add up to {}, but there are {} rows",
            {sum, rows.dim(0)});
  if (!grows_) require_shape(b, "the tensor of lengths", lengths, {length()});
  const TensorList list = holding({rows, lengths});
  return list.resize(b, max(length(), list.length()));
}

TensorList TensorList::resize(Builder& b, const Dim& length) const {
  b.require(at_least(length, 0), "a list cannot have {} elements", {length});
  if (layout() == Layout::Blank || length == 0)
    return {dtype_, length, merged(hint_, element_shape()), grows_};
  if (length == this->length()) return *this;
  if (layout() == Layout::Stacked) return holding({with_rows(b, tensors_[0], length)});
  const Value lengths = with_rows(b, tensors_[1], length);
  if (always(at_least(length, this->length()))) return holding({tensors_[0], lengths});
  return holding({b.slice(tensors_[0], 0, 0, total(b, Reduction::Sum, lengths)), lengths});
}

}  // namespace kiln::tf
