#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/tensor.h"
#include "ops/facts.h"

// The messages of onnx.proto as plain structs that own their contents.
namespace kiln::onnx::proto {

struct Graph;

// A well-formed tensor that graphkiln cannot hold is an error only if the outputs need it.
struct StoredTensor {
  std::string name;
  Tensor value;
  std::string refusal;  // why there is no value

  const Tensor& get() const;  // throws the refusal, if any
};

// Attributes of a kind that no operator reads hold std::monostate.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, StoredTensor,
                               std::shared_ptr<const Graph>, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>>;

struct Node {
  std::string name;  // that of its first output, if the file gives none
  std::string domain;
  std::string op_type;
  std::vector<std::string> inputs;  // an empty name leaves an optional one out
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

struct ValueInfo {
  std::string name;
  bool is_tensor = true;
  int64_t element_type = 0;  // 0 where the file does not say
  Facts::DeclaredShape shape;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_info;
};

// The version of each domain that a model imports. The default domain is always spelled "".
using Opsets = std::map<std::string, int64_t, std::less<>>;

struct Model {
  Opsets opsets;
  Graph graph;
};

Model decode_model(std::string_view bytes);
StoredTensor decode_tensor(std::string_view bytes);

std::vector<const Graph*> subgraphs(const Node& node);

}  // namespace kiln::onnx::proto
