#include "ops/view.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "ir/deferred.h"
#include "ops/movement.h"

namespace kiln {
namespace {

Shape dense_strides(const Shape& shape, const Axes& order) {
  Shape strides(shape.size());
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (shape[*axis] == 1) continue;
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

}  // namespace

bool View::is_constant() const {
  return buffer->kind == Buffer::Kind::Constant && offset.is_constant() && is_static(shape) &&
         is_static(strides);
}

bool View::is_dense(const Axes& order) const { return strides == dense_strides(shape, order); }

Axes View::order() const {
  Axes result = all_axes(rank());
  Axes moving;
  Sizes distances;
  for (const int axis : result) {
    if (strides[axis] != 0) moving.push_back(axis);
    distances.push_back(strides[axis] == 1 ? 0 : std::abs(typical(strides[axis])));
  }
  Axes sorted = moving;
  std::ranges::sort(sorted, {}, [&](int axis) { return std::pair(-distances[axis], axis); });
  for (size_t i = 0; i < moving.size(); ++i) result[moving[i]] = sorted[i];
  return result;
}

Axes channels_last(int rank) {
  Axes order = all_axes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

int innermost(const Shape& shape, const Axes& order) {
  const auto axis =
      std::find_if(order.rbegin(), order.rend(), [&](int a) { return shape[a] != 1; });
  return axis == order.rend() ? -1 : *axis;
}

View new_view(Buffer::Kind kind, const Type& type, const Axes& order) {
  return {std::make_shared<Buffer>(Buffer{kind, type}), type.shape,
          dense_strides(type.shape, order)};
}

View constant_view(Tensor tensor) {
  View view = new_view(Buffer::Kind::Constant, tensor.type(), all_axes(tensor.rank()));
  view.buffer->contents = std::move(tensor);
  return view;
}

View transposed(const View& view, const Axes& permutation) {
  return {view.buffer, permuted(view.shape, permutation), permuted(view.strides, permutation),
          view.offset};
}

View sliced(View view, int axis, const Dim& start, const Dim& size, int64_t step) {
  view.offset += start * view.strides[axis];
  view.shape[axis] = size;
  view.strides[axis] = size == 1 ? Dim(0) : view.strides[axis] * step;
  return view;
}

View broadcast(View view, const Shape& shape) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    // A size that is spelled differently may turn out to be 1, and then its stride must be 0.
    if (view.shape[axis] != shape[axis]) view.strides[axis] *= min(view.shape[axis] - 1, 1);
    if (shape[axis] == 1) view.strides[axis] = 0;
  }
  view.shape = shape;
  return view;
}

std::optional<View> reshaped(const View& view, const Shape& shape) {
  std::vector<Run> left = runs(view.shape, view.strides, all_axes(view.rank()));
  View result{view.buffer, shape, Shape(shape.size()), view.offset};
  Dim covered = 1;  // of the innermost run that is left
  for (int axis = result.rank() - 1; axis >= 0 && !left.empty(); --axis) {
    if (shape[axis] == 1) continue;
    result.strides[axis] = left.back().stride * covered;
    covered *= shape[axis];
    // The outermost run takes what remains, however that is spelled.
    if (left.size() > 1 && covered == left.back().size) {
      left.pop_back();
      covered = 1;
    }
  }
  if (left.size() > 1) return std::nullopt;
  return result;
}

std::optional<View> as_view(const Node& node, const View& x) {
  if (const auto* op = node.as<Transpose>()) return transposed(x, op->permutation);
  if (const auto* op = node.as<Broadcast>()) return broadcast(x, op->shape);
  if (const auto* op = node.as<Reshape>()) return reshaped(x, op->shape);
  const auto* op = node.as<Slice>();
  if (op == nullptr) return std::nullopt;
  View part = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    part = sliced(part, axis, op->start[axis], op->shape[axis], op->step[axis]);
  }
  return part;
}

View read_slice(const View& view, int axis, int64_t start, int64_t count) {
  const Tensor& contents = view.buffer->contents;
  const Axes order = view.order();
  if (!contents.is_deferred() || element_count(view.shape) != contents.count() ||
      !view.is_dense(order)) {
    return sliced(view, axis, start, count);
  }
  const Axes back = inverse(order);
  const Tensor as_stored = contents.reshaped(to_sizes(permuted(view.shape, order)));
  return transposed(constant_view(read_part(as_stored, {back[axis], start, count})), back);
}

View read_all(View view) {
  view.buffer = constant_view(read_all(view.buffer->contents)).buffer;
  return view;
}

Tensor flat_contents(const View& view) {
  return view.buffer->contents.reshaped({view.buffer->contents.count()});
}

std::string spell_layout(const View& view, const Axes& axes) {
  std::string text = to_string(view.offset);
  for (const int axis : axes) {
    if (view.shape[axis] != 1)
      text += format(" + {} by {}", to_string(view.shape[axis]), to_string(view.strides[axis]));
  }
  return text;
}

std::string spell_layout(const View& view) { return spell_layout(view, all_axes(view.rank())); }

std::vector<Run> runs(const Shape& shape, const Shape& strides, const Axes& axes) {
  std::vector<Run> result;
  for (const int axis : axes) {
    if (shape[axis] == 1) continue;
    if (!result.empty() && result.back().stride == strides[axis] * shape[axis]) {
      result.back() = {result.back().size * shape[axis], strides[axis]};
    } else {
      result.push_back({shape[axis], strides[axis]});
    }
  }
  return result;
}

Dim round_up(const Dim& size, int64_t multiple) { return ceil_div(size, multiple) * multiple; }

int64_t typical(const Dim& size) {
  if (size.is_constant()) return size.constant();
  constexpr int64_t kGuess = 224;
  const std::vector<const Symbol*> symbols = size.symbols();
  Bindings guesses(symbols.back()->id + 1);
  for (const Symbol* symbol : symbols) {
    guesses[symbol->id] = std::clamp(kGuess, symbol->min, symbol->max);
  }
  try {
    const int64_t value = std::min(size.evaluate(guesses), kMaxSize);
    return value == 0 ? kGuess : value;
  } catch (const Error&) {  // a product of so many guesses that it overflows
    return kMaxSize;
  }
}

}  // namespace kiln
