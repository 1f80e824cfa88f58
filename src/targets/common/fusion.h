#pragma once

#include <string>
#include <utility>

#include "ir/graph.h"
#include "ops/view.h"
#include "ops/window.h"
#include "passes/roles.h"

namespace kiln {

// The body of a fused node, with the memory behind its parameters and outputs.
struct Fusion {
  const Graph& body;
  std::vector<View> inputs;
  std::vector<View> outputs;
  Shape shape;  // of the space that the kernel walks
  const Node* anchor = nullptr;
  bool is_planar = false;  // a window whose outputs are row-major

  const View& input(Value parameter) const { return inputs[parameter.index()]; }
  const View& anchor_input(size_t index) const { return input(anchor->input(index)); }
  // The values that walking that space reads from memory: parameters that are neither an anchor's
  // operands nor one constant, and results of Gather, whose indexed axes have stride 0.
  std::vector<std::pair<Value, View>> loads() const;
  std::vector<View> streams() const;  // the outputs, and then the loads
};

// Whether the view is one number, which a kernel holds in its code.
bool is_immediate(const View& view);

const Node* find_reduction(const Graph& body);  // the first, or null

// "add, max", or " + add, max" for those that follow an anchor.
std::string describe(const Fusion& fusion);
std::string describe(const Window& window);  // "3x3/2"

}  // namespace kiln
