#include "import/onnx/encode.h"

#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "import/onnx/element_type.h"
#include "ir/deferred.h"
#include "ops/string_tensor.h"

namespace kiln::onnx::proto {
namespace {

using Message = protozero::pbf_writer;

constexpr int64_t kIrVersion = 11;

// Elements of under 8 bits lie end to end.
std::string packed(const Tensor& tensor) {
  const int width = bit_width(tensor.dtype());
  std::string bytes((tensor.count() * width + 7) / 8, '\0');
  for (int64_t bit = 0, end = tensor.count() * width; bit < end; ++bit) {
    const int value = tensor.data<uint8_t>()[bit / width] >> bit % width & 1;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] | value << bit % 8);
  }
  return bytes;
}

void encode_value_info(Message message, const ValueInfo& info) {
  message.add_string(1, info.name);
  if (info.element_type == 0) return;
  Message type(message, 2);
  Message tensor(type, 1);
  tensor.add_int64(1, info.element_type);
  if (!info.shape) return;
  std::string shape;  // which must be there even if it is empty
  for (const WrittenSize& size : *info.shape) {
    std::string dim;
    if (size.number) Message(dim).add_int64(1, *size.number);
    if (!size.name.empty()) Message(dim).add_string(2, size.name);
    Message(shape).add_message(1, dim);
  }
  tensor.add_message(2, shape);
}

class Encoder {
 public:
  explicit Encoder(std::string* weights) : weights_(weights) {}

  void graph(Message message, const Graph& graph) {
    for (const Node& each : graph.nodes) node({message, 1}, each);
    message.add_string(2, "graph");
    for (const StoredTensor& initializer : graph.initializers) tensor({message, 5}, initializer);
    for (const ValueInfo& input : graph.inputs) encode_value_info({message, 11}, input);
    for (const ValueInfo& output : graph.outputs) encode_value_info({message, 12}, output);
  }

 private:
  void node(Message message, const Node& node) {
    for (const std::string& input : node.inputs) message.add_string(1, input);
    for (const std::string& output : node.outputs) message.add_string(2, output);
    message.add_string(3, node.name);
    message.add_string(4, node.op_type);
    for (const auto& [name, value] : node.attributes) attribute({message, 5}, name, value);
    message.add_string(7, node.domain);
  }

  void attribute(Message message, const std::string& name, const Attribute& value) {
    message.add_string(1, name);
    const auto kind = [&](int code) { message.add_int64(20, code); };
    if (const auto* real = std::get_if<float>(&value)) {
      kind(1);
      message.add_float(2, *real);
    } else if (const auto* integer = std::get_if<int64_t>(&value)) {
      kind(2);
      message.add_int64(3, *integer);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      kind(3);
      message.add_string(4, *text);
    } else if (const auto* stored = std::get_if<StoredTensor>(&value)) {
      kind(4);
      tensor({message, 5}, *stored);
    } else if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&value)) {
      kind(5);
      graph({message, 6}, **body);
    } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
      kind(6);
      message.add_packed_float(7, reals->begin(), reals->end());
    } else if (const auto* integers = std::get_if<Sizes>(&value)) {
      kind(7);
      message.add_packed_int64(8, integers->begin(), integers->end());
    } else {
      kind(8);
      for (const auto& each : std::get<std::vector<std::string>>(value))
        message.add_string(9, each);
    }
  }

  void tensor(Message message, const StoredTensor& stored) {
    const Tensor& value = stored.strings ? stored.strings->spans : stored.value;
    message.add_packed_int64(1, value.sizes().begin(), value.sizes().end());
    message.add_int64(2, stored.strings ? kStringType : type_code(value.dtype()));
    message.add_string(8, stored.name);
    if (stored.strings) {
      for (const std::string_view text : StringReader(*stored.strings).all())
        message.add_bytes(6, text.data(), text.size());
    } else if (value.dtype() != DType::Bool && bit_width(value.dtype()) < 8) {
      elements(message, packed(value));
    } else {
      elements(message, {value.data<char>(), static_cast<size_t>(value.byte_count())});
    }
  }

  void elements(Message& message, std::string_view bytes) {
    if (weights_ == nullptr || bytes.size() < kMinDeferredBytes) {
      inline_bytes_ += bytes.size();
      if (inline_bytes_ > INT32_MAX) fail("its constants take over 2 GB, which no ONNX file holds");
      return message.add_bytes(9, bytes.data(), bytes.size());
    }
    const auto entry = [&](const char* key, const std::string& value) {
      Message pair(message, 13);
      pair.add_string(1, key);
      pair.add_string(2, value);
    };
    entry("location", kWeightsFile);
    entry("offset", std::to_string(weights_->size()));
    entry("length", std::to_string(bytes.size()));
    message.add_int64(14, 1);
    weights_->append(bytes);
  }

  std::string* weights_;
  size_t inline_bytes_ = 0;
};

}  // namespace

std::string encode_model(const Model& model, std::string* weights) {
  if (weights != nullptr) {
    size_t total = 0;
    for (const StoredTensor& tensor : model.graph.initializers)
      total += tensor.strings ? 0 : tensor.value.byte_count();
    weights->reserve(total);
  }
  std::string bytes;
  Message message(bytes);
  message.add_int64(1, kIrVersion);
  message.add_string(2, "graphkiln");
  Encoder(weights).graph({message, 7}, model.graph);
  for (const auto& [domain, version] : model.opsets) {
    Message opset(message, 8);
    opset.add_string(1, domain);
    opset.add_int64(2, version);
  }
  return bytes;
}

}  // namespace kiln::onnx::proto
