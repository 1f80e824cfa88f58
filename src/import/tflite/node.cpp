#include "import/tflite/node.h"

#include "import/tf/lower.h"
#include "import/tflite/lower.h"
#include "import/tflite/quantization.h"

namespace kiln::tflite {

int Node::input_tensor(size_t index) const {
  item(index);  // which must be there
  return op_.inputs[index];
}

Value Node::input_of_rank(size_t index, int rank) const {
  const Value x = input(index);
  if (x.rank() != rank)
    fail("input {} has shape {}, but needs {} axes", index, to_string(x.shape()), rank);
  return x;
}

Value Node::stored(size_t index) const {
  item(index);
  return stored_[index].tensor();
}

Expr Node::dequantized(Builder& b, size_t index) const {
  return {b, to_real(b, input(index), declared_input(index))};
}

const schema::Tensor& Node::declared_input(size_t index) const {
  return scope_.graph().tensors[input_tensor(index)];
}

const schema::Tensor& Node::declared_output(size_t index) const {
  if (index >= op_.outputs.size()) fail("output {} is missing", index);
  return scope_.graph().tensors[op_.outputs[index]];
}

void Node::update(Builder& b, size_t index, Value real) const {
  const schema::Tensor& tensor = declared_input(index);
  if (!tensor.is_variable) return;
  scope_.assign(input_tensor(index), to_stored(b, b.reshape(real, stored(index).shape()), tensor));
}

Expr Node::activate(std::string_view option, const Expr& x) const {
  const std::string function = text(option);
  if (function == "RELU") return max(x, 0);
  if (function == "RELU_N1_TO_1") return clamp(x, -1, 1);
  if (function == "RELU6") return clamp(x, 0, 6);
  return function == "TANH" ? tanh(x) : x;
}

Items Node::as_tensorflow(Builder& b, std::string_view name, const Items& inputs) const {
  tf::proto::Node node = op_.node;
  node.op = name;
  return tf::lower_alone(node, b, scope_.streams(), scope_.freedom(), inputs);
}

}  // namespace kiln::tflite
