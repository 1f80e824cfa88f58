#include <algorithm>

#include "import/common/message.h"
#include "import/onnx/decode.h"

// Each function's enum lists the field numbers of one message of onnx.proto.
namespace kiln::onnx::proto {
namespace {

Graph decode_graph(std::string_view bytes, Storage& storage, int depth);

// Some exporters write an unknown size as -1.
WrittenSize decode_size(std::string_view bytes) {
  enum : uint8_t { kValue = 1, kParam = 2, kDenotation = 3 };
  WrittenSize size;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kValue:
        if (const int64_t number = m.number(); number >= 0) size.number = number;
        break;
      case kParam: size.name = m.bytes(); break;
      case kDenotation: size.denotation = m.bytes(); break;
      default: m.skip();
    }
  }
  return size;
}

std::vector<WrittenSize> decode_shape(std::string_view bytes) {
  enum : uint8_t { kDim = 1 };
  std::vector<WrittenSize> shape;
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

// The type inside a sequence or an optional, both of which have it as their first field.
std::string_view inner_type(std::string_view bytes) {
  for (Message m(bytes); m.next(); m.skip()) {
    if (m.field() == 1) return m.bytes();
  }
  return {};
}

void decode_type(std::string_view bytes, ValueInfo& info);

void decode_map_type(std::string_view bytes, ValueInfo& info) {
  enum : uint8_t { kKeyType = 1, kValueType = 2 };
  info.key_type = 0;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kKeyType: info.key_type = m.number(); break;
      case kValueType: decode_type(m.bytes(), info); break;
      default: m.skip();
    }
  }
}

void decode_type(std::string_view bytes, ValueInfo& info) {
  enum : uint8_t { kTensor = 1, kSequence = 4, kMap = 5, kDenotation = 6, kOptional = 9 };
  for (Message m(bytes); m.next();) {
    if (m.field() == kTensor) {
      decode_tensor_type(m.bytes(), info);
    } else if (m.field() == kMap && !info.key_type) {
      decode_map_type(m.bytes(), info);
    } else if (m.field() == kSequence && !info.is_sequence && !info.key_type) {
      info.is_sequence = true;
      decode_type(inner_type(m.bytes()), info);
    } else if (m.field() == kOptional && !info.is_sequence && !info.is_optional && !info.key_type) {
      info.is_optional = true;
      decode_type(inner_type(m.bytes()), info);
    } else {
      if (m.field() != kDenotation) info.is_supported = false;
      m.skip();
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

std::pair<std::string, Attribute> decode_attribute(std::string_view bytes, Storage& storage,
                                                   int depth) {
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
    kReference = 21,
    kSparseTensor = 22
  };
  std::string name;
  std::string reference;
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
      case kTensor: value = decode_tensor(m.bytes(), storage); break;
      case kGraph:
        value = std::make_shared<const Graph>(decode_graph(m.bytes(), storage, depth + 1));
        break;
      case kFloats: m.append_to(floats); break;
      case kInts: m.append_to(integers); break;
      case kStrings: strings.emplace_back(m.bytes()); break;
      case kType: type = m.number(); break;
      case kReference: reference = m.bytes(); break;
      case kSparseTensor: value = decode_sparse_tensor(m.bytes(), storage); break;
      default: m.skip();
    }
  }
  if (!floats.empty()) value = std::move(floats);
  if (!integers.empty()) value = std::move(integers);
  if (!strings.empty()) value = std::move(strings);
  if (!reference.empty()) value = Reference{std::move(reference)};
  if (std::holds_alternative<std::monostate>(value)) value = zero_attribute(type);
  return {std::move(name), std::move(value)};
}

Node decode_node(std::string_view bytes, Storage& storage, int depth) {
  enum : uint8_t {
    kInput = 1,
    kOutput = 2,
    kName = 3,
    kOpType = 4,
    kAttribute = 5,
    kDomain = 7,
    kOverload = 8
  };
  Node node;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kInput: node.inputs.emplace_back(m.bytes()); break;
      case kOutput: node.outputs.emplace_back(m.bytes()); break;
      case kName: node.name = m.bytes(); break;
      case kOpType: node.op_type = m.bytes(); break;
      case kAttribute: node.attributes.insert(decode_attribute(m.bytes(), storage, depth)); break;
      case kOverload: node.overload = m.bytes(); break;
      case kDomain: node.domain = canonical_domain(m.bytes()); break;
      default: m.skip();
    }
  }
  for (const std::string& output : node.outputs) {
    if (node.name.empty()) node.name = output;
  }
  return node;
}

Graph decode_graph(std::string_view bytes, Storage& storage, int depth) {
  enum : uint8_t {
    kNode = 1,
    kName = 2,
    kInitializer = 5,
    kDocString = 10,
    kInput = 11,
    kOutput = 12,
    kValueInfo = 13,
    kSparseInitializer = 15
  };
  check_nesting(depth);
  Graph graph;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kNode: graph.nodes.push_back(decode_node(m.bytes(), storage, depth)); break;
      case kInitializer: graph.initializers.push_back(decode_tensor(m.bytes(), storage)); break;
      case kName: graph.name = m.bytes(); break;
      case kDocString: graph.doc_string = m.bytes(); break;
      case kInput: graph.inputs.push_back(decode_value_info(m.bytes())); break;
      case kOutput: graph.outputs.push_back(decode_value_info(m.bytes())); break;
      case kValueInfo: graph.value_info.push_back(decode_value_info(m.bytes())); break;
      case kSparseInitializer:
        graph.initializers.push_back(decode_sparse_tensor(m.bytes(), storage));
        break;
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

// A domain that the function does not import is at the model's version.
void decode_function(std::string_view bytes, Storage& storage, Model& model) {
  enum : uint8_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpsetImport = 9,
    kDomain = 10,
    kDefault = 11,
    kOverload = 13
  };
  Functions::key_type key;
  auto& [domain, name, overload] = key;
  Function function;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kName: name = m.bytes(); break;
      case kInput: function.body.inputs.push_back({std::string(m.bytes())}); break;
      case kOutput: function.body.outputs.push_back({std::string(m.bytes())}); break;
      case kNode: function.body.nodes.push_back(decode_node(m.bytes(), storage, 0)); break;
      case kOpsetImport: decode_opset(m.bytes(), function.opsets); break;
      case kDomain: domain = canonical_domain(m.bytes()); break;
      case kDefault: function.defaults.insert(decode_attribute(m.bytes(), storage, 0)); break;
      case kOverload: overload = m.bytes(); break;
      default: m.skip();
    }
  }
  function.opsets.insert(model.opsets.begin(), model.opsets.end());
  if (!model.functions.emplace(key, std::move(function)).second) {
    fail("it defines function \"{}\" twice", name);
  }
}

void decode_property(std::string_view bytes, Metadata& metadata) {
  enum : uint8_t { kKey = 1, kValue = 2 };
  std::string key;
  std::string value;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kKey: key = m.bytes(); break;
      case kValue: value = m.bytes(); break;
      default: m.skip();
    }
  }
  metadata.properties[key] = std::move(value);
}

Model decode_fields(std::string_view bytes, Storage& storage) {
  enum : uint8_t {
    kIrVersion = 1,
    kProducerName = 2,
    kDomain = 4,
    kModelVersion = 5,
    kDocString = 6,
    kGraph = 7,
    kOpsetImport = 8,
    kProperty = 14,
    kFunction = 25
  };
  Metadata metadata;
  std::optional<std::string_view> graph;
  std::vector<std::string_view> functions;
  Opsets opsets;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kIrVersion: metadata.ir_version = m.number(); break;
      case kProducerName: metadata.producer_name = m.bytes(); break;
      case kDomain: metadata.domain = m.bytes(); break;
      case kModelVersion: metadata.model_version = m.number(); break;
      case kDocString: metadata.doc_string = m.bytes(); break;
      case kProperty: decode_property(m.bytes(), metadata); break;
      case kGraph: graph = m.bytes(); break;
      case kOpsetImport: decode_opset(m.bytes(), opsets); break;
      case kFunction: functions.push_back(m.bytes()); break;
      default: m.skip();
    }
  }
  if (!graph) fail("it has no graph; the file may be cut short");
  // Opsets came with version 3 of the format.
  if (opsets.empty() && metadata.ir_version >= 3) {
    fail("it imports no opset; the file may be cut short");
  }
  if (opsets.empty()) opsets[""] = 1;
  Model model{std::move(opsets), decode_graph(*graph, storage, 0), {}, std::move(metadata)};
  for (const std::string_view function : functions) decode_function(function, storage, model);
  return model;
}

}  // namespace

void check_nesting(int depth) {
  constexpr int kMaxNesting = 64;
  if (depth > kMaxNesting) fail("graphs and functions are nested more than {} deep", kMaxNesting);
}

std::string canonical_domain(std::string_view domain) {
  return std::string(domain == "ai.onnx" ? "" : domain);
}

Model decode_model(std::string_view bytes, Storage& storage) {
  return with_context(
      [] { return "not a valid ONNX model"; },
      [&] {
        try {
          return decode_fields(bytes, storage);
        } catch (const protozero::end_of_buffer_exception&) {
          fail("it ends in the middle of a field; the file may be cut short");
        } catch (const protozero::exception&) {
          fail("its protobuf encoding is damaged; the file may be an unfinished download");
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
