#include "provider/translator.h"

#include <utility>

#include "graphkiln/error.h"
#include "provider/tensors.h"

namespace kiln::provider {
namespace {

template <class T>
T single(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> list(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

graphkiln::Attribute to_attribute(Ort::ConstOpAttr attribute) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return single<int64_t>(attribute);
    case ORT_OP_ATTR_INTS: return list<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return double{single<float>(attribute)};
    case ORT_OP_ATTR_FLOATS: {
      const std::vector<float> values = list<float>(attribute);
      return std::vector<double>(values.begin(), values.end());
    }
    case ORT_OP_ATTR_STRING: return single<std::string>(attribute);
    case ORT_OP_ATTR_STRINGS: return list<std::string>(attribute);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor{nullptr};
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      return copy(borrow(tensor.GetConst()));
    }
    default: throw graphkiln::Error("attribute \"" + attribute.GetName() + "\" cannot be passed");
  }
}

// Some operators do more when they have more results, so those left out at the end do not count.
std::vector<Ort::ConstValueInfo> results_of(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> results = node.GetOutputs();
  while (!results.empty() && results.back() == nullptr) results.pop_back();
  return results;
}

// Builds a graph of this node alone.
void try_alone(Ort::ConstNode node, const Opsets& opsets) {
  Translator translator(opsets);
  for (const Ort::ConstValueInfo input : node.GetInputs()) {
    if (input != nullptr && !input.IsConstantInitializer() && !translator.has(input))
      translator.add_input(input, shape_of(input));
  }
  translator.add_node(node);
  for (const Ort::ConstValueInfo result : node.GetOutputs()) {
    if (result != nullptr) dtype_of(result);  // since a partition may end here
  }
}

}  // namespace

Opsets opsets_of(Ort::ConstGraph graph) {
  Opsets opsets;
  for (const auto& [domain, version] : graph.GetOperatorSets())
    opsets[domain == "ai.onnx" ? "" : domain] = static_cast<int>(version);
  return opsets;
}

// The prefixes keep the names of ports apart from those that the builder makes up.
void Translator::add_input(Ort::ConstValueInfo value,
                           std::optional<std::vector<graphkiln::Dim>> shape) {
  const std::string name = value.GetName();
  values_[name] = graph_.input("in:" + name, dtype_of(value), std::move(shape));
}

void Translator::add_output(Ort::ConstValueInfo value) {
  const std::string name = value.GetName();
  graph_.output("out:" + name, values_.at(name));
}

void Translator::add_node(Ort::ConstNode node) {
  const std::vector<Ort::ConstValueInfo> results = results_of(node);
  graphkiln::GraphNode made{.type = node.GetOperatorType(),
                            .outputs = results.size(),
                            .domain = node.GetDomain(),
                            .name = node.GetName()};
  for (const Ort::ConstValueInfo input : node.GetInputs()) made.inputs.push_back(operand(input));
  for (const Ort::ConstOpAttr attribute : node.GetAttributes())
    made.attributes.emplace(attribute.GetName(), to_attribute(attribute));
  const graphkiln::GraphValues values = graph_.add(made);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] != nullptr) values_[results[i].GetName()] = values[i];
  }
}

graphkiln::GraphValue Translator::operand(Ort::ConstValueInfo value) {
  if (value == nullptr) return {};
  const std::string name = value.GetName();
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  Ort::ConstValue constant{nullptr};
  Ort::ThrowOnError(value.GetInitializer(constant));
  if (constant == nullptr) throw graphkiln::Error("ONNX Runtime gives no value for " + name);
  return values_[name] = graph_.constant(borrow(constant));
}

std::optional<std::string> refusal(Ort::ConstNode node, const Opsets& opsets) try {
  if (!node.GetEpName().empty()) return "another provider has it";
  if (!node.GetSubgraphs().empty()) return "it has subgraphs";
  const auto opset = opsets.find(node.GetDomain());
  if (opset == opsets.end() ||
      !graphkiln::has_operator(opset->first, node.GetOperatorType(), opset->second)) {
    return "graphkiln does not have this operator";
  }
  try_alone(node, opsets);
  return std::nullopt;
} catch (const std::exception& error) {
  return error.what();
}

}  // namespace kiln::provider
