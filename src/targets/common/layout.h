#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"
#include "ops/view.h"

namespace kiln {

// Finds memory for values, looking ahead so that copies are not needed: a value that will be
// concatenated, padded, reshaped or returned is written where and how that wants it.
class Layout {
 public:
  // An f32 value that an anchor takes as an operand is stored as `operand_type`.
  Layout(const Graph& graph, DType operand_type);

  // For a value whose kernel wants its axes in `order`. The innermost axis stays innermost, unless
  // the kernel `can_transpose` and that saves a copy.
  View place(Value value, const Axes& order, bool can_transpose = false);

  // For the result of a Concat or a Pad. The first to ask suggests the order.
  View whole(const Node& node, const Axes& order);

  // Gives the result of `node` its memory, before anything asks for that.
  void pin(const Node& node, View view) { wholes_[&node] = std::move(view); }

 private:
  void find_operands(const Graph& graph);
  View temporary(Value value, const Axes& order) const;
  std::optional<View> wanted(Value value, const Axes& order, int depth);
  std::optional<View> wanted_by(const Node& user, Value value, const Axes& order, int depth);
  View whole(const Node& node, const Axes& order, int depth);
  View part(const Node& node, Value value, const Axes& order, int depth);

  DType operand_type_;
  std::unordered_set<Value> operands_;
  std::unordered_map<const Node*, int> segments_;
  std::unordered_map<const Node*, View> wholes_;
  std::unordered_map<const Node*, std::unordered_map<Value, View>> parts_;  // of the wholes
};

// Where each operand of a Concat, or the data of a Pad, lies within `whole`.
std::vector<View> parts_of(const Node& node, const View& whole);

}  // namespace kiln
