#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

// What an ONNX file says about itself, as it is written there. None of it shapes a compilation.
namespace kiln::onnx {

struct Metadata {
  int64_t ir_version = 0;
  std::optional<int64_t> model_version;
  std::string producer_name;
  std::string domain;
  std::string doc_string;
  std::map<std::string, std::string> properties;
};

struct WrittenSize {
  std::optional<int64_t> number;
  std::string name;        // even "?"
  std::string denotation;  // such as DATA_BATCH
};

struct WrittenPort {
  std::string name;
  int64_t element_type;  // a TensorProto.DataType
  std::optional<std::vector<WrittenSize>> shape;
  bool has_initializer;
};

struct Description {
  Metadata metadata;
  std::string graph_name;
  std::string graph_doc_string;
  std::vector<WrittenPort> inputs;
  std::vector<WrittenPort> outputs;
  std::vector<std::string> initializers;
  bool has_external_data;
};

}  // namespace kiln::onnx
