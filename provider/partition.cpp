// Each node gets a stage: an even one if it is ONNX Runtime's, and an odd one if it is supported.
// No edge leads to an earlier stage, so a path between two nodes of one stage stays inside it, and
// each odd stage is a partition.

#include "provider/partition.h"

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

namespace kiln::provider {
namespace {

struct Vertex {
  std::vector<size_t> producers;
  bool is_supported;
  bool is_constant;  // it is supported, and all that it reads comes from constant initializers
  bool gives_output = false;
  int stage = 0;
};

// With what its subgraphs take from the scope around them.
std::vector<Ort::ConstValueInfo> values_read_by(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = node.GetImplicitInputs();
  for (const Ort::ConstValueInfo input : node.GetInputs()) {
    if (input != nullptr) values.push_back(input);
  }
  return values;
}

std::vector<Vertex> connect(const std::vector<Ort::ConstNode>& nodes,
                            const std::vector<bool>& is_supported) {
  std::vector<Vertex> vertices;
  std::unordered_map<std::string, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Vertex vertex{.is_supported = is_supported[i], .is_constant = is_supported[i]};
    for (const Ort::ConstValueInfo value : values_read_by(nodes[i])) {
      if (const auto found = producers.find(value.GetName()); found != producers.end()) {
        vertex.producers.push_back(found->second);
        vertex.is_constant &= vertices[found->second].is_constant;
      } else {
        vertex.is_constant &= value.IsConstantInitializer();
      }
    }
    for (const Ort::ConstValueInfo result : nodes[i].GetOutputs()) {
      if (result == nullptr) continue;
      producers[result.GetName()] = i;
      vertex.gives_output |= result.IsGraphOutput();
    }
    vertices.push_back(std::move(vertex));
  }
  return vertices;
}

bool suits(int stage, const Vertex& vertex) { return (stage % 2 == 1) == vertex.is_supported; }

void place_early(std::vector<Vertex>& vertices) {
  for (Vertex& vertex : vertices) {
    for (const size_t producer : vertex.producers)
      vertex.stage = std::max(vertex.stage, vertices[producer].stage);
    if (!suits(vertex.stage, vertex)) ++vertex.stage;
  }
}

// A weight that is dequantised or transposed in an earlier partition than its reader's would be no
// constant there, and could not be packed.
void sink_constants(std::vector<Vertex>& vertices) {
  std::vector<int> first_use(vertices.size(), INT_MAX);
  for (size_t i = vertices.size(); i-- > 0;) {
    Vertex& vertex = vertices[i];
    if (vertex.is_constant && first_use[i] != INT_MAX)
      vertex.stage = first_use[i] - (suits(first_use[i], vertex) ? 0 : 1);
    for (const size_t producer : vertex.producers)
      first_use[producer] = std::min(first_use[producer], vertex.stage);
  }
}

// Any other would be a model without outputs.
std::set<int> stages_with_results(const std::vector<Vertex>& vertices) {
  std::set<int> stages;
  for (const Vertex& vertex : vertices) {
    if (vertex.gives_output) stages.insert(vertex.stage);
    for (const size_t producer : vertex.producers) {
      if (vertices[producer].stage != vertex.stage) stages.insert(vertices[producer].stage);
    }
  }
  return stages;
}

}  // namespace

std::vector<Partition> partition(const std::vector<Ort::ConstNode>& nodes,
                                 const std::vector<bool>& is_supported) {
  std::vector<Vertex> vertices = connect(nodes, is_supported);
  place_early(vertices);
  sink_constants(vertices);
  const std::set<int> needed = stages_with_results(vertices);
  std::map<int, Partition> by_stage;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const int stage = vertices[i].stage;
    if (is_supported[i] && needed.contains(stage)) by_stage[stage].push_back(nodes[i]);
  }
  std::vector<Partition> partitions;
  partitions.reserve(by_stage.size());
  for (auto& [stage, members] : by_stage) partitions.push_back(std::move(members));
  return partitions;
}

}  // namespace kiln::provider
