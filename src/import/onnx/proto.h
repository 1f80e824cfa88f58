#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "import/common/stored_tensor.h"
#include "import/onnx/description.h"

// The messages of onnx.proto as plain structs that own their contents.
namespace kiln::onnx::proto {

struct Graph;

// In the body of a function: stands for an attribute of the node that calls it.
struct Reference {
  std::string name;
};

// Attributes of a kind that no operator reads hold std::monostate.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, StoredTensor,
                               std::shared_ptr<const Graph>, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string name;  // that of its first output, if the file gives none
  std::string domain;
  std::string op_type;
  std::string overload;             // tells functions of one name apart
  std::vector<std::string> inputs;  // an empty name leaves an optional one out
  std::vector<std::string> outputs;
  Attributes attributes;
};

// The element type and shape are those of the tensor, or of each tensor in the sequence or map.
struct ValueInfo {
  std::string name;
  bool is_supported = true;  // a tensor or a map of tensors, a sequence of such, or an optional
  bool is_sequence = false;
  bool is_optional = false;
  int64_t element_type = 0;  // 0 where the file does not say
  std::optional<std::vector<WrittenSize>> shape;
  std::optional<int64_t> key_type;  // of a map
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_info;
  std::string name;
  std::string doc_string;
};

// The version of each domain that a model imports. The default domain is always spelled "".
using Opsets = std::map<std::string, int64_t, std::less<>>;

struct Function {
  Opsets opsets;
  Graph body;
  Attributes defaults;
};

// By domain, name and overload.
using Functions = std::map<std::tuple<std::string, std::string, std::string>, Function>;

struct Model {
  Opsets opsets;
  Graph graph;
  Functions functions;
  Metadata metadata;
};

std::vector<const Graph*> subgraphs(const Node& node);

}  // namespace kiln::onnx::proto
