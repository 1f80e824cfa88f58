#include "targets/common/layout.h"

#include <algorithm>

#include "ops/fused.h"
#include "ops/integer_ops.h"
#include "ops/movement.h"
#include "targets/common/fusion.h"
#include "targets/common/program.h"

namespace kiln {
namespace {

constexpr int kLookAhead = 8;

bool keeps_innermost(const View& view, const Axes& order) {
  const int axis = innermost(view.shape, order);
  return axis < 0 || view.is_contiguous(axis);
}

// Whether a convolution or a pool slides over it.
bool feeds_window(Value value) {
  return std::ranges::any_of(value.users(), [&](const Node* user) {
    const Node* anchor = anchor_of(*user);
    return anchor != nullptr && slides(*anchor) && user->input(anchor->input(0).index()) == value;
  });
}

bool only_moves(const Node& node) {
  return node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>() || node.as<Broadcast>() ||
         node.as<Concat>() || node.as<Pad>();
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

Layout::Layout(const Graph& graph, DType operand_type) : operand_type_(operand_type) {
  if (operand_type != DType::F32) find_operands(graph);
  int segment = 0;
  for (const Node& node : graph.nodes()) {
    segments_[&node] = segment;
    if (ends_segment(node.op())) ++segment;
  }
}

void Layout::find_operands(const Graph& graph) {
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (const Node* anchor = anchor_of(*node)) {
      // What follows the first three edits the scores of attention, in full precision.
      for (size_t i = 0; i < std::min<size_t>(anchor->inputs().size(), 3); ++i) {
        operands_.insert(node->input(anchor->input(i).index()));
      }
    } else if (only_moves(*node) && operands_.contains(node->output())) {
      operands_.insert(node->inputs().begin(), node->inputs().end());
    }
  }
}

View Layout::temporary(Value value, const Axes& order) const {
  const bool is_narrow = value.dtype() == DType::F32 && operands_.contains(value);
  return new_view(Buffer::Kind::Temporary,
                  {is_narrow ? operand_type_ : value.dtype(), value.shape()}, order);
}

View Layout::place(Value value, const Axes& order, bool can_transpose) {
  if (const auto pinned = wholes_.find(value.node()); pinned != wholes_.end())
    return pinned->second;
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

// A Concat may have thousands of operands, so its parts are found once.
View Layout::part(const Node& node, Value value, const Axes& order, int depth) {
  if (!parts_.contains(&node)) {
    const std::vector<View> views = parts_of(node, whole(node, order, depth));
    for (size_t i = 0; i < views.size(); ++i) parts_[&node].emplace(node.input(i), views[i]);
  }
  return parts_[&node].at(value);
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
    return part(user, value, order, depth);
  }
  if (const auto* transpose = user.as<Transpose>()) {
    const Axes back = inverse(transpose->permutation);
    const std::optional<View> view = wanted(user.output(), permuted(back, order), depth);
    return view ? std::optional(transposed(*view, back)) : std::nullopt;
  }
  if (!user.as<Reshape>()) return std::nullopt;
  const Value result = user.output();
  const std::optional<View> same_memory = reshaped(temporary(value, order), result.shape());
  const Axes result_order = same_memory ? same_memory->order() : all_axes(result.rank());
  if (const std::optional<View> view = wanted(result, result_order, depth)) {
    if (std::optional<View> before = reshaped(*view, value.shape())) return before;
  }
  return same_memory ? std::nullopt : std::optional(temporary(value, all_axes(value.rank())));
}

}  // namespace kiln
