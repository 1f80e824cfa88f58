#pragma once

#include <string>
#include <utility>

#include "ir/graph.h"
#include "ops/window.h"
#include "targets/common/view.h"

namespace kiln {

// The body of a fused node, with the memory behind its parameters and outputs.
struct Fusion {
  const Graph& body;
  std::vector<View> inputs;
  std::vector<View> outputs;
  Shape shape;  // of the space that the kernel walks

  const View& input(Value parameter) const { return inputs[parameter.index()]; }
  // The values that walking that space reads from memory: parameters that are neither an anchor's
  // operands nor one constant, and results of Gather, whose indexed axes have stride 0.
  std::vector<std::pair<Value, View>> loads() const;
  std::vector<View> streams() const;  // the outputs, and then the loads
};

// Whether `node` takes input `index` element by element, at the position of its own result.
bool reads_in_step(const Node& node, size_t index);

// The node that a kernel is built around, such as a convolution, or null.
const Node* find_anchor(const Graph& body);
const Node* find_reduction(const Graph& body);  // the first, or null

// "add, max", or " + add, max" for those that follow an anchor.
std::string describe(const Graph& body);
std::string describe(const Window& window);  // "3x3/2"

}  // namespace kiln
