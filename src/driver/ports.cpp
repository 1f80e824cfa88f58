#include "driver/ports.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::driver {
namespace {

using Size = Guards::DeclaredSize;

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

void override_shape(Port& input, std::vector<Size> shape) {
  for (size_t axis = 0; input.shape && axis < std::min(shape.size(), input.shape->size()); ++axis) {
    shape[axis].may_be_empty = (*input.shape)[axis].may_be_empty;
  }
  input.shape = std::move(shape);
}

bool fits(const std::vector<Size>& shape, const Sizes& sizes) {
  return std::equal(shape.begin(), shape.end(), sizes.begin(), sizes.end(),
                    [](const Size& size, int64_t n) { return size.number.value_or(n) == n; });
}

// What is there, given its first tensor.
std::string given_text(const Tensor& first, Content content) {
  Port given{.dtype = first.dtype(), .shape = std::vector<Size>(), .content = content};
  for (const int64_t size : first.sizes()) given.shape->push_back({size});
  return type_text(given);
}

void check_input(const Port& input, const Tensor& tensor, Content content) {
  const auto reject = [&](const std::string& advice) {
    fail("input \"{}\" must be {}, but is {}{}", input.name, type_text(input),
         given_text(tensor, content), advice);
  };
  if (content != input.content) reject("");
  if (input.dtype && tensor.dtype() != *input.dtype) {
    reject(format("; convert it to {}", name(*input.dtype)));
  }
  if (input.shape && !fits(*input.shape, tensor.sizes())) reject("");
}

void check_structure(const Port& input, const Structure& structure) {
  if (structure.is_none() ? input.is_optional : structure.is_sequence == input.is_sequence) return;
  const char* given = structure.is_sequence ? "a sequence" : "a tensor";
  fail("input \"{}\" must be {}, but is {}", input.name, type_text(input),
       structure.is_none() ? "absent" : given);
}

// The tensors of a sequence vary in size each on its own.
Port element_port(const Port& sequence, size_t index) {
  Port element{format("{}[{}]", sequence.name, index), sequence.dtype, sequence.shape};
  if (!element.shape) return element;
  for (Size& size : *element.shape) size.name += format("_{}", index);
  return element;
}

// One for each tensor that stands for the input's content.
Ports content_ports(const Port& input) {
  const Port keys{input.name + ".keys", DType::I64, input.shape};
  const Size bytes{.name = input.name + "_bytes", .may_be_empty = true};
  const Port pool{input.name + ".pool", DType::U8, std::vector{bytes}};
  switch (input.content) {
    case Content::Strings: return {input, pool};
    case Content::MapFromIntegers: return {input, keys};
    case Content::MapFromStrings: return {input, keys, pool};
    default: return {input};
  }
}

std::vector<Size> sizes_of(Value value) {
  std::vector<Size> sizes;
  for (const Dim& dim : value.shape()) {
    sizes.push_back(dim.is_constant() ? Size{.number = dim.constant()}
                                      : Size{.name = to_string(dim)});
  }
  return sizes;
}

}  // namespace

Ports declared_inputs(const Source& source, const InputShapes& overrides) {
  Ports inputs = source.inputs();
  with_context([] { return "input shapes"; },
               [&] {
                 for (const auto& [input, shape] : overrides) {
                   check_override(input, shape);
                   override_shape(inputs[find_input(inputs, input)], shape);
                 }
               });
  return with_named_sizes(std::move(inputs));
}

Ports declared_outputs(const Source& source) { return with_named_sizes(source.outputs()); }

Ports inferred_outputs(const Source& source, const Flattened<Value>& values) {
  Ports outputs = declared_outputs(source);
  values.for_each([&](size_t index, const Structure& structure, std::span<const Value> tensors) {
    Port& output = outputs[index];
    output.is_optional = output.is_optional || structure.is_none();
    if (!structure.is_none()) output.is_sequence = structure.is_sequence;
    if (tensors.empty()) return;
    output.content = structure.content;
    if (!structure.is_sequence || structure.packing != Packing::None) tensors = tensors.first(1);
    const auto is_like_first = [&](Value x) { return x.shape() == tensors[0].shape(); };
    output.dtype = tensors[0].dtype();
    output.shape.reset();
    if (structure.packing == Packing::Stacked) {
      const std::vector<Size> stack = sizes_of(tensors[0]);
      output.shape.emplace(stack.begin() + 1, stack.end());
    } else if (structure.packing == Packing::None && std::ranges::all_of(tensors, is_like_first)) {
      output.shape = sizes_of(tensors[0]);
    }
  });
  return outputs;
}

size_t find_output(const Ports& outputs, std::string_view name) {
  const auto found = std::ranges::find(outputs, name, &Port::name);
  if (found == outputs.end())
    fail("there is no output \"{}\"; the model gives {}", name, quoted_names(outputs));
  return found - outputs.begin();
}

size_t find_input(const Ports& inputs, std::string_view name) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].name == name) return index;
  }
  fail("there is no input \"{}\"; the model takes {}", name,
       inputs.empty() ? "none" : quoted_names(inputs));
}

void check_inputs(const Ports& inputs, const Flattened<Tensor>& given) {
  given.for_each([&](size_t index, const Structure& structure, std::span<const Tensor> tensors) {
    check_structure(inputs[index], structure);
    if (structure.is_sequence) {
      for (size_t i = 0; i < tensors.size(); ++i)
        check_input(element_port(inputs[index], i), tensors[i], structure.content);
    } else if (!structure.is_none()) {
      check_input(inputs[index], tensors[0], structure.content);
    }
  });
}

Structures fixed_structures(const Ports& inputs) {
  Structures structures;
  for (const Port& input : inputs) {
    if (input.is_sequence || input.is_optional) throw NeedsRun{};
    structures.push_back({.count = content_ports(input).size(), .content = input.content});
  }
  return structures;
}

Ports tensor_ports(const Ports& inputs, const Structures& structures) {
  Ports ports;
  for (size_t index = 0; index < inputs.size(); ++index) {
    for (size_t i = 0; i < structures[index].count; ++i) {
      ports.push_back(structures[index].is_sequence ? element_port(inputs[index], i)
                                                    : content_ports(inputs[index])[i]);
    }
  }
  return ports;
}

std::string quoted_names(const Ports& ports) {
  return join(ports, [](const Port& port) { return format("\"{}\"", port.name); });
}

std::string type_text(const Port& input) {
  const auto spell = [](const Size& size) {
    return size.number ? std::to_string(*size.number) : size.name;
  };
  const std::string_view holder = input.is_sequence                           ? "sequence of "
                                  : input.content == Content::MapFromIntegers ? "map from i64 to "
                                  : input.content == Content::MapFromStrings ? "map from string to "
                                                                             : "";
  const std::string_view element = input.content == Content::Strings ? "string"
                                   : input.dtype                     ? name(*input.dtype)
                                                                     : "?";
  return format("{}{}{}[{}]", input.is_optional ? "optional " : "", holder, element,
                input.shape ? join(*input.shape, spell) : "...");
}

}  // namespace kiln::driver
