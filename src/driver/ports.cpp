#include "driver/ports.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::driver {
namespace {

using Size = Facts::DeclaredSize;

Ports with_named_sizes(Ports ports) {
  for (Port& port : ports) {
    if (!port.shape) continue;
    for (size_t axis = 0; axis < port.shape->size(); ++axis) {
      Size& size = (*port.shape)[axis];
      if (!size.number && size.name.empty()) size.name = format("{}_dim{}", port.name, axis);
    }
  }
  return ports;
}

void check_override(const std::string& input, const std::vector<Size>& shape) {
  for (const Size& size : shape) {
    if (size.number && (*size.number < 0 || *size.number > kMaxSize)) {
      fail("{} is no size for input \"{}\"; give a number from 0, or a name for a size that varies",
           *size.number, input);
    }
  }
}

bool fits(const std::vector<Size>& shape, const Sizes& sizes) {
  return std::equal(shape.begin(), shape.end(), sizes.begin(), sizes.end(),
                    [](const Size& size, int64_t n) { return size.number.value_or(n) == n; });
}

void check_input(const Port& input, const Tensor& tensor) {
  const auto reject = [&](const std::string& advice) {
    fail("input \"{}\" must be {}, but is {}{}", input.name, type_text(input),
         to_string(tensor.type()), advice);
  };
  if (input.dtype && tensor.dtype() != *input.dtype) {
    reject(format("; convert it to {}", name(*input.dtype)));
  }
  if (input.shape && !fits(*input.shape, tensor.sizes())) reject("");
}

}  // namespace

Ports declared_inputs(const Source& source, const InputShapes& overrides) {
  Ports inputs = source.inputs();
  with_context([] { return "input shapes"; },
               [&] {
                 for (const auto& [input, shape] : overrides) {
                   check_override(input, shape);
                   inputs[find_input(inputs, input)].shape = shape;
                 }
               });
  return with_named_sizes(std::move(inputs));
}

Ports declared_outputs(const Source& source) { return with_named_sizes(source.outputs()); }

Ports inferred_outputs(const Source& source, const Graph& graph) {
  Ports outputs;
  for (const Value value : graph.outputs()) {
    std::vector<Size> shape;
    for (const Dim& dim : value.shape()) {
      shape.push_back(dim.is_constant() ? Size{.number = dim.constant()}
                                        : Size{.name = to_string(dim)});
    }
    outputs.push_back({source.outputs().at(outputs.size()).name, value.dtype(), std::move(shape)});
  }
  return outputs;
}

size_t find_input(const Ports& inputs, std::string_view name) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].name == name) return index;
  }
  fail("there is no input \"{}\"; the model takes {}", name,
       inputs.empty() ? "none" : quoted_names(inputs));
}

void check_inputs(const Ports& inputs, const Tensors& tensors) {
  for (size_t index = 0; index < inputs.size(); ++index) check_input(inputs[index], tensors[index]);
}

std::string quoted_names(const Ports& ports) {
  return join(ports, [](const Port& port) { return format("\"{}\"", port.name); });
}

std::string type_text(const Port& input) {
  const auto spell = [](const Size& size) {
    return size.number ? std::to_string(*size.number) : size.name;
  };
  return format("{}[{}]", input.dtype ? name(*input.dtype) : "?",
                input.shape ? join(*input.shape, spell) : "...");
}

}  // namespace kiln::driver
