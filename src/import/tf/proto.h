#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "import/common/stored_tensor.h"
#include "ops/guards.h"

// The messages of TensorFlow's graph.proto as plain structs, with all names of nodes resolved.
namespace kiln::tf::proto {

struct DataType {
  int64_t code;  // see data_type.h

  friend bool operator==(DataType, DataType) = default;
};

struct FunctionName {
  std::string name;
};

// Unknown sizes are -1, and an unknown rank is nullopt.
using PartialShape = std::optional<Sizes>;

// A file does not say what an empty list is a list of.
struct List {
  Sizes integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  std::vector<DataType> types;
  std::vector<PartialShape> shapes;
  std::vector<FunctionName> functions;
};

// Attributes of a kind that no operator reads hold std::monostate.
using Attribute = std::variant<std::monostate, bool, int64_t, float, std::string, DataType,
                               PartialShape, StoredTensor, FunctionName, List>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// One output of a node, which is given by its place in Graph::nodes.
struct Endpoint {
  int node;
  int index;

  friend auto operator<=>(const Endpoint&, const Endpoint&) = default;
};

using Endpoints = std::vector<Endpoint>;

struct Node {
  std::string name;
  std::string op;
  Endpoints inputs;
  std::vector<int> control_inputs;  // nodes that run first
  Attributes attributes;
};

struct Graph {
  std::vector<Node> nodes;  // in any order
};

struct Function {
  Graph body;
  Endpoints arguments;  // each is a Placeholder that decoding adds to the body
  Endpoints results;
  std::vector<int> control_results;  // nodes that run for their effects
};

using Functions = std::map<std::string, Function, std::less<>>;

struct Model {
  Graph graph;
  Functions functions;
  int64_t producer = 0;  // the version of the format
};

}  // namespace kiln::tf::proto
