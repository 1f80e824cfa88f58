#pragma once

#include <unordered_map>

#include "ir/graph.h"
#include "targets/cpu/view.h"

namespace kiln::cpu {

// Finds memory for values, looking ahead so that copies are not needed: a value that will be
// concatenated, padded, reshaped or returned is written where and how that wants it.
class Layout {
 public:
  explicit Layout(const Graph& graph);

  // For a value whose kernel wants its axes in `order`. The innermost axis stays innermost, unless
  // the kernel `can_transpose` and that saves a copy.
  View place(Value value, const Axes& order, bool can_transpose = false);

  // For the result of a Concat or a Pad. The first to ask suggests the order.
  View whole(const Node& node, const Axes& order);

 private:
  std::optional<View> wanted(Value value, const Axes& order, int depth);
  std::optional<View> wanted_by(const Node& user, Value value, const Axes& order, int depth);
  View whole(const Node& node, const Axes& order, int depth);

  std::unordered_map<const Node*, int> segments_;
  std::unordered_map<const Node*, View> wholes_;
};

// Where each operand of a Concat, or the data of a Pad, lies within `whole`.
std::vector<View> parts_of(const Node& node, const View& whole);

}  // namespace kiln::cpu
