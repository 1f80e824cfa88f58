#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/tf/proto.h"

// The tables of TensorFlow Lite's schema as plain structs, with all indices checked. Most of its
// operators are TensorFlow's, so element types and options are kept in TensorFlow's terms.
namespace kiln::tflite::schema {

inline constexpr int kMaxNesting = 32;  // of subgraphs
inline constexpr int kLeftOut = -1;     // an optional operand

// A real number is (stored - zero point) * scale. Both have the tensor's rank, unless they are
// scalars. With a block size, they have a further axis: the last is split into blocks of that size.
struct Quantization {
  kiln::Tensor scale;
  kiln::Tensor zero_point;
  int64_t block_size = 0;
};

struct Tensor {
  std::string name;
  tf::proto::DataType type;
  Sizes shape;
  tf::proto::PartialShape signature;  // the shapes that it may have
  std::optional<Quantization> quantization;
  std::optional<StoredTensor> value;
  bool is_variable = false;
};

struct Operator {
  tf::proto::Node node;  // its name is that of its first output, and it lists no inputs
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<int> callees;  // subgraphs
  bool has_effect = false;   // on a resource variable, perhaps through a callee
};

struct Subgraph {
  std::vector<Tensor> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Operator> operators;  // in the order in which they run
};

struct Signature {
  int subgraph = 0;
  std::map<std::string, int> inputs;
  std::map<std::string, int> outputs;
};

struct Model {
  std::vector<Subgraph> subgraphs;  // at least one
  std::map<std::string, Signature> signatures;
};

}  // namespace kiln::tflite::schema
