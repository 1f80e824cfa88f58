#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graphkiln/graph.h"
#include "provider/ort.h"

namespace kiln::provider {

using Opsets = std::map<std::string, int>;

Opsets opsets_of(Ort::ConstGraph graph);

// Builds a graphkiln::Graph from ONNX Runtime's nodes. It borrows their constants, so the graph
// must be compiled while ONNX Runtime's lasts.
class Translator {
 public:
  explicit Translator(const Opsets& opsets) : graph_(opsets) {}

  void add_input(Ort::ConstValueInfo value, std::optional<std::vector<graphkiln::Dim>> shape);
  // Each operand is an input, a constant initializer or a result of an earlier node.
  void add_node(Ort::ConstNode node);
  void add_output(Ort::ConstValueInfo value);

  bool has(Ort::ConstValueInfo value) const { return values_.contains(value.GetName()); }
  const graphkiln::Graph& graph() const { return graph_; }

 private:
  graphkiln::GraphValue operand(Ort::ConstValueInfo value);

  graphkiln::Graph graph_;
  std::unordered_map<std::string, graphkiln::GraphValue> values_;  // by ONNX Runtime's names
};

// Why graphkiln cannot take a node, or else nothing.
std::optional<std::string> refusal(Ort::ConstNode node, const Opsets& opsets);

}  // namespace kiln::provider
