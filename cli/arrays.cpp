#include "cli/arrays.h"

#include <cctype>
#include <map>

#include "api/dtype.h"

namespace kiln::cli {
namespace {

graphkiln::Tensor to_public(const Elements& elements) {
  if (const auto* x = std::get_if<Tensor>(&elements))
    return graphkiln::Tensor::view(graphkiln::to_public(x->dtype()), x->sizes(), x->data());
  const auto& [sizes, strings] = std::get<StringArray>(elements);
  return graphkiln::Tensor::from_strings(sizes, {strings.begin(), strings.end()});
}

Elements to_elements(const graphkiln::Tensor& tensor) {
  if (tensor.dtype() == graphkiln::DType::String) {
    const std::vector<std::string_view> strings = tensor.strings();
    return StringArray{tensor.shape(), {strings.begin(), strings.end()}};
  }
  const auto owner = std::make_shared<graphkiln::Tensor>(tensor);
  return Tensor(to_internal(owner->dtype()), owner->shape(), owner->bytes().data(), owner);
}

// In quotes, and with nothing in it that could steer a terminal.
std::string string_text(std::string_view string) {
  const auto spell = [](char c) {
    if (c == '"' || c == '\\') return std::string{'\\', c};
    const bool is_control = std::iscntrl(static_cast<unsigned char>(c)) != 0;
    return is_control ? format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  };
  return format("\"{}\"", join(string, spell, ""));
}

}  // namespace

graphkiln::Values to_values(const Arrays& arrays) {
  graphkiln::Values values;
  std::map<std::string, std::vector<graphkiln::Tensor>> sequences;
  for (const auto& [name, elements, in_sequence] : arrays) {
    const graphkiln::Tensor view = to_public(elements);
    if (in_sequence) {
      sequences[name].push_back(view);
    } else {
      values.add(name, view);
    }
  }
  for (const auto& [name, views] : sequences) values.add(name, graphkiln::Value::sequence(views));
  return values;
}

Arrays to_arrays(const graphkiln::Values& values) {
  Arrays arrays;
  const auto add = [&](const std::string& name, const graphkiln::Tensor& tensor) {
    arrays.push_back({name, to_elements(tensor)});
  };
  for (const auto& [name, value] : values) {
    if (value.is_tensor()) add(name, value.tensor());
    if (value.is_map()) {
      add(name, value.map_values());
      add(name + ".keys", value.map_keys());
    }
    if (!value.is_sequence()) continue;
    int index = 0;
    for (const graphkiln::Tensor& tensor : value.tensors())
      add(format("{}.{}", name, index++), tensor);
  }
  return arrays;
}

const Sizes& sizes_of(const Elements& elements) {
  const auto* tensor = std::get_if<Tensor>(&elements);
  return tensor != nullptr ? tensor->sizes() : std::get<StringArray>(elements).sizes;
}

std::string type_text(const Elements& elements) {
  const auto* tensor = std::get_if<Tensor>(&elements);
  return tensor != nullptr ? to_string(tensor->type()) : "string" + to_string(sizes_of(elements));
}

Sizes unravel(int64_t index, const Sizes& sizes) {
  Sizes position(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0;) {
    position[axis] = index % sizes[axis];
    index /= sizes[axis];
  }
  return position;
}

std::string element_text(const Elements& elements, int64_t index) {
  if (const auto* array = std::get_if<StringArray>(&elements))
    return string_text(array->strings[index]);
  const auto& tensor = std::get<Tensor>(elements);
  const DType dtype = tensor.dtype();
  const Tensor element(dtype, {}, tensor.data() + index * size_of(dtype), nullptr);
  if (is_float(dtype)) return format("{:.7g}", element.doubles().front());
  if (dtype == DType::U64) return std::to_string(*element.data<uint64_t>());
  return std::to_string(element.integers().front());
}

}  // namespace kiln::cli
