#pragma once

#include <string_view>
#include <unordered_map>

#include "import/tf/proto.h"

namespace kiln::tf::proto {

// The names of a graph's nodes, which must outlive it unchanged.
class NodeNames {
 public:
  explicit NodeNames(const Graph& graph);  // throws if two nodes have one name

  std::optional<int> node(std::string_view name) const;
  std::optional<Endpoint> tensor(std::string_view name) const;  // "node" or "node:1"

 private:
  std::unordered_map<std::string_view, int> nodes_;
};

// A graph whose nodes still know their inputs only by name.
struct UnlinkedGraph {
  Graph graph;
  std::vector<std::vector<std::string_view>> inputs;  // of each node
};

struct UnlinkedFunction {
  UnlinkedGraph body;  // starts with the arguments
  int argument_count = 0;
  std::vector<std::string_view> output_names;
  std::vector<std::string_view> results;  // one for each output
  std::vector<std::string_view> control_results;
};

using UnlinkedFunctions = std::map<std::string_view, UnlinkedFunction>;

// Resolves all names. A node whose operator is a function becomes a PartitionedCall.
Model link(UnlinkedGraph graph, UnlinkedFunctions functions);

}  // namespace kiln::tf::proto
