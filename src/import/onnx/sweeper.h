#pragma once

#include <unordered_map>

#include "import/onnx/lower.h"

namespace kiln::onnx {

// Folding a weight, as Gemm's transposition does, leaves the old one in the graph. This erases each
// as soon as nothing can read it any more, so that import never holds a model's weights twice.
class Sweeper {
 public:
  // `nodes` are about to be imported into `graph` through `scope`, and then `outputs` are read.
  Sweeper(Graph& graph, Scope& scope, const std::vector<const proto::Node*>& nodes,
          const Names& outputs);

  void sweep_after(const proto::Node& node);

 private:
  void track(std::string_view name);

  Graph& graph_;
  Scope& scope_;
  size_t nodes_seen_;
  std::unordered_map<std::string_view, int64_t> untracked_reads_;
  std::unordered_map<Value, int64_t> reads_left_;  // of each weight, by all of its names
};

}  // namespace kiln::onnx
