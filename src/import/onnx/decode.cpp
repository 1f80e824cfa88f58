#include <algorithm>

#include "import/message.h"
#include "import/onnx/decode.h"

// Each function's enum lists the field numbers of one message of onnx.proto.
namespace kiln::onnx::proto {
namespace {

// Bounds the recursion here, and in everything that walks subgraphs.
constexpr int kMaxNesting = 64;

Graph decode_graph(std::string_view bytes, int depth);

std::string canonical_domain(std::string_view domain) {
  return std::string(domain == "ai.onnx" ? "" : domain);
}

// Exporters write an unknown size as nothing, as -1, or as "?".
Facts::DeclaredSize decode_size(std::string_view bytes) {
  enum : uint8_t { kValue = 1, kParam = 2 };
  Facts::DeclaredSize size;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kValue:
        if (const int64_t number = m.number(); number >= 0) size.number = number;
        break;
      case kParam:
        if (const auto name = m.bytes(); name != "?") size.name = name;
        break;
      default: m.skip();
    }
  }
  return size;
}

std::vector<Facts::DeclaredSize> decode_shape(std::string_view bytes) {
  enum : uint8_t { kDim = 1 };
  std::vector<Facts::DeclaredSize> shape;
  for (Message m(bytes); m.next();) {
    if (m.field() == kDim) {
      shape.push_back(decode_size(m.bytes()));
    } else {
      m.skip();
    }
  }
  return shape;
}

void decode_tensor_type(std::string_view bytes, ValueInfo& info) {
  enum : uint8_t { kElementType = 1, kShape = 2 };
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kElementType: info.element_type = m.number(); break;
      case kShape: info.shape = decode_shape(m.bytes()); break;
      default: m.skip();
    }
  }
}

void decode_type(std::string_view bytes, ValueInfo& info) {
  enum : uint8_t { kTensor = 1, kDenotation = 6 };
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kTensor: decode_tensor_type(m.bytes(), info); break;
      case kDenotation: m.skip(); break;
      default: info.is_supported = false; m.skip();
    }
  }
}

ValueInfo decode_value_info(std::string_view bytes) {
  enum : uint8_t { kName = 1, kType = 2 };
  ValueInfo info;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kName: info.name = m.bytes(); break;
      case kType: decode_type(m.bytes(), info); break;
      default: m.skip();
    }
  }
  return info;
}

StoredTensor decode_sparse_tensor(std::string_view bytes) {
  enum : uint8_t { kValues = 1 };
  StoredTensor stored{.refusal = "sparse tensors are not supported"};
  for (Message m(bytes); m.next();) {
    if (m.field() == kValues) {
      stored.name = decode_tensor(m.bytes()).name;
    } else {
      m.skip();
    }
  }
  return stored;
}

// Writers may leave out a zero or an empty list, so that only the attribute's type is left.
Attribute zero_attribute(int64_t type) {
  enum : uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8 };
  switch (type) {
    case kFloat: return 0.0F;
    case kInt: return int64_t{0};
    case kString: return std::string();
    case kFloats: return std::vector<float>();
    case kInts: return std::vector<int64_t>();
    case kStrings: return std::vector<std::string>();
    default: return {};
  }
}

std::pair<std::string, Attribute> decode_attribute(std::string_view bytes, int depth) {
  enum : uint8_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kType = 20,
    kSparseTensor = 22
  };
  std::string name;
  int64_t type = 0;
  Attribute value;
  std::vector<float> floats;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kName: name = m.bytes(); break;
      case kFloat: value = m.number<float>(); break;
      case kInt: value = m.number(); break;
      case kString: value = std::string(m.bytes()); break;
      case kTensor: value = decode_tensor(m.bytes()); break;
      case kGraph: value = std::make_shared<const Graph>(decode_graph(m.bytes(), depth + 1)); break;
      case kFloats: m.append_to(floats); break;
      case kInts: m.append_to(integers); break;
      case kStrings: strings.emplace_back(m.bytes()); break;
      case kType: type = m.number(); break;
      case kSparseTensor: value = decode_sparse_tensor(m.bytes()); break;
      default: m.skip();
    }
  }
  if (!floats.empty()) value = std::move(floats);
  if (!integers.empty()) value = std::move(integers);
  if (!strings.empty()) value = std::move(strings);
  if (std::holds_alternative<std::monostate>(value)) value = zero_attribute(type);
  return {std::move(name), std::move(value)};
}

Node decode_node(std::string_view bytes, int depth) {
  enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7 };
  Node node;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kInput: node.inputs.emplace_back(m.bytes()); break;
      case kOutput: node.outputs.emplace_back(m.bytes()); break;
      case kName: node.name = m.bytes(); break;
      case kOpType: node.op_type = m.bytes(); break;
      case kAttribute: node.attributes.insert(decode_attribute(m.bytes(), depth)); break;
      case kDomain: node.domain = canonical_domain(m.bytes()); break;
      default: m.skip();
    }
  }
  for (const std::string& output : node.outputs) {
    if (node.name.empty()) node.name = output;
  }
  return node;
}

Graph decode_graph(std::string_view bytes, int depth) {
  enum : uint8_t {
    kNode = 1,
    kInitializer = 5,
    kInput = 11,
    kOutput = 12,
    kValueInfo = 13,
    kSparseInitializer = 15
  };
  if (depth > kMaxNesting) fail("graphs are nested more than {} deep", kMaxNesting);
  Graph graph;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kNode: graph.nodes.push_back(decode_node(m.bytes(), depth)); break;
      case kInitializer: graph.initializers.push_back(decode_tensor(m.bytes())); break;
      case kInput: graph.inputs.push_back(decode_value_info(m.bytes())); break;
      case kOutput: graph.outputs.push_back(decode_value_info(m.bytes())); break;
      case kValueInfo: graph.value_info.push_back(decode_value_info(m.bytes())); break;
      case kSparseInitializer: graph.initializers.push_back(decode_sparse_tensor(m.bytes())); break;
      default: m.skip();
    }
  }
  return graph;
}

void decode_opset(std::string_view bytes, Opsets& opsets) {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
  std::string domain;
  int64_t version = 0;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kDomain: domain = canonical_domain(m.bytes()); break;
      case kVersion: version = m.number(); break;
      default: m.skip();
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
}

Model decode_fields(std::string_view bytes) {
  enum : uint8_t { kIrVersion = 1, kGraph = 7, kOpsetImport = 8 };
  int64_t ir_version = 0;
  std::optional<std::string_view> graph;
  Opsets opsets;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kIrVersion: ir_version = m.number(); break;
      case kGraph: graph = m.bytes(); break;
      case kOpsetImport: decode_opset(m.bytes(), opsets); break;
      default: m.skip();
    }
  }
  if (!graph) fail("it has no graph");
  // Opsets came with version 3 of the format.
  if (opsets.empty() && ir_version >= 3) fail("it imports no opset");
  if (opsets.empty()) opsets[""] = 1;
  return {std::move(opsets), decode_graph(*graph, 0)};
}

}  // namespace

Model decode_model(std::string_view bytes) {
  return with_context([] { return "not a valid ONNX model"; },
                      [&] {
                        try {
                          return decode_fields(bytes);
                        } catch (const protozero::end_of_buffer_exception&) {
                          fail("it ends in the middle of a field; the file may be cut short");
                        } catch (const protozero::exception&) {
                          fail("its protobuf encoding is damaged");
                        }
                      });
}

std::vector<const Graph*> subgraphs(const Node& node) {
  std::vector<const Graph*> graphs;
  for (const auto& [name, value] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&value)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

}  // namespace kiln::onnx::proto
