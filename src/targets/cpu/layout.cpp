#include "targets/cpu/layout.h"

#include <algorithm>

#include "ops/fused.h"
#include "ops/movement.h"
#include "ops/window.h"

namespace kiln::cpu {
namespace {

constexpr int kLookAhead = 8;

View temporary(Value value, const Axes& order) {
  return new_view(Buffer::Kind::Temporary, value.type(), order);
}

bool keeps_innermost(const View& view, const Axes& order) {
  const int axis = innermost(view.shape, order);
  return axis < 0 || view.is_contiguous(axis);
}

// Whether a convolution or a pool slides over it.
bool feeds_window(Value value) {
  return std::ranges::any_of(value.users(), [&](const Node* user) {
    return user->as<Fused>() &&
           std::ranges::any_of(user->regions()[0]->nodes(), [&](const Node& inner) {
             return (inner.as<Conv>() || inner.as<Pool>()) &&
                    user->input(inner.input(0).index()) == value;
           });
  });
}

}  // namespace

std::vector<View> parts_of(const Node& node, const View& whole) {
  if (const auto* pad = node.as<Pad>()) {
    View inside = whole;
    for (int axis = 0; axis < whole.rank(); ++axis) {
      inside = sliced(inside, axis, pad->before[axis], node.input(0).dim(axis));
    }
    return {inside};
  }
  const int axis = node.as<Concat>()->axis;
  std::vector<View> parts;
  Dim start = 0;
  for (const Value input : node.inputs()) {
    parts.push_back(sliced(whole, axis, start, input.dim(axis)));
    start += input.dim(axis);
  }
  return parts;
}

Layout::Layout(const Graph& graph) {
  int segment = 0;
  for (const Node& node : graph.nodes()) {
    segments_[&node] = segment;
    if (!node.op().binds().empty()) ++segment;
  }
}

View Layout::place(Value value, const Axes& order, bool can_transpose) {
  const std::optional<View> view = wanted(value, order, kLookAhead);
  if (view && (keeps_innermost(*view, order) || (can_transpose && value.use_count() == 1))) {
    return *view;
  }
  return temporary(value, order);
}

View Layout::whole(const Node& node, const Axes& order) { return whole(node, order, kLookAhead); }

View Layout::whole(const Node& node, const Axes& order, int depth) {
  if (!wholes_.contains(&node)) {
    const Value value = node.output();
    const bool is_slid_over = feeds_window(value);
    const Axes best = is_slid_over ? channels_last(value.rank()) : order;
    // If its parts arrive in the wrong order, they are better transposed one by one, on the way in.
    const std::optional<View> view = wanted(value, best, depth);
    const bool fits =
        view && (keeps_innermost(*view, best) || (!is_slid_over && value.use_count() == 1));
    wholes_[&node] = fits ? *view : temporary(value, best);
  }
  return wholes_[&node];
}

std::optional<View> Layout::wanted(Value value, const Axes& order, int depth) {
  if (depth == 0) return std::nullopt;
  for (const Node* user : value.users()) {
    // A later segment's sizes are not known yet.
    if (segments_.at(user) != segments_.at(value.node())) continue;
    if (std::optional<View> view = wanted_by(*user, value, order, depth - 1)) return view;
  }
  if (value.is_output()) return temporary(value, all_axes(value.rank()));
  return std::nullopt;
}

std::optional<View> Layout::wanted_by(const Node& user, Value value, const Axes& order, int depth) {
  if (user.as<Concat>() || (user.as<Pad>() && user.input(0) == value)) {
    const auto index = std::ranges::find(user.inputs(), value) - user.inputs().begin();
    return parts_of(user, whole(user, order, depth))[index];
  }
  if (const auto* transpose = user.as<Transpose>()) {
    const Axes back = inverse(transpose->permutation);
    const std::optional<View> view = wanted(user.output(), permuted(back, order), depth);
    return view ? std::optional(transposed(*view, back)) : std::nullopt;
  }
  if (!user.as<Reshape>()) return std::nullopt;
  const Value result = user.output();
  const std::optional<View> as_view = reshaped(temporary(value, order), result.shape());
  const Axes result_order = as_view ? as_view->order() : all_axes(result.rank());
  if (const std::optional<View> view = wanted(result, result_order, depth)) {
    if (std::optional<View> before = reshaped(*view, value.shape())) return before;
  }
  return as_view ? std::nullopt : std::optional(temporary(value, all_axes(value.rank())));
}

}  // namespace kiln::cpu
