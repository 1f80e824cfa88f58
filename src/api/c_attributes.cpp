#include "api/c_graph_handles.h"

namespace {

using namespace graphkiln;
using c::required;

template <class Make>
graphkiln_status set(const char* function, graphkiln_attributes* attributes, const char* name,
                     Make make) {
  return c::status_of(
      function, [&] { required(attributes, "attributes")->set(required(name, "name"), make()); });
}

template <class T>
std::vector<T> copied(const T* values, size_t count) {
  const std::span<const T> all = c::array(values, count, "values");
  return {all.begin(), all.end()};
}

template <class T>
const T* find(const graphkiln_attributes* attributes, const char* name, size_t* count) {
  static const T nothing{};  // for an empty list, which is not NULL
  size_t ignored = 0;
  size_t& size = count != nullptr ? *count : ignored;
  size = 0;
  if (attributes == nullptr || name == nullptr) return nullptr;
  const auto found = attributes->attributes.find(name);
  if (found == attributes->attributes.end()) return nullptr;
  if (const auto* list = std::get_if<std::vector<T>>(&found->second)) {
    size = list->size();
    return list->empty() ? &nothing : list->data();
  }
  const T* one = std::get_if<T>(&found->second);
  size = one != nullptr ? 1 : 0;
  return one;
}

}  // namespace

graphkiln_attributes::graphkiln_attributes(const Attributes& given) {
  for (const auto& [name, value] : given) set(name, value);
}

void graphkiln_attributes::set(const std::string& name, const Attribute& value) {
  attributes.insert_or_assign(name, value);
  tensors.erase(name);
  if (const auto* tensor = std::get_if<Tensor>(&value)) tensors.emplace(name, Value(*tensor));
}

graphkiln_status graphkiln_attributes_create(graphkiln_attributes** attributes) {
  return c::create(__func__, attributes, [] { return graphkiln_attributes(); });
}

void graphkiln_attributes_destroy(graphkiln_attributes* attributes) { delete attributes; }

graphkiln_status graphkiln_attributes_set_int(graphkiln_attributes* attributes, const char* name,
                                              int64_t value) {
  return set(__func__, attributes, name, [&] { return value; });
}

graphkiln_status graphkiln_attributes_set_float(graphkiln_attributes* attributes, const char* name,
                                                double value) {
  return set(__func__, attributes, name, [&] { return value; });
}

graphkiln_status graphkiln_attributes_set_string(graphkiln_attributes* attributes, const char* name,
                                                 const char* value) {
  return set(__func__, attributes, name, [&] { return std::string(required(value, "value")); });
}

graphkiln_status graphkiln_attributes_set_ints(graphkiln_attributes* attributes, const char* name,
                                               const int64_t* values, size_t count) {
  return set(__func__, attributes, name, [&] { return copied(values, count); });
}

graphkiln_status graphkiln_attributes_set_floats(graphkiln_attributes* attributes, const char* name,
                                                 const double* values, size_t count) {
  return set(__func__, attributes, name, [&] { return copied(values, count); });
}

graphkiln_status graphkiln_attributes_set_strings(graphkiln_attributes* attributes,
                                                  const char* name, const char* const* values,
                                                  size_t count) {
  return set(__func__, attributes, name, [&] {
    std::vector<std::string> texts;
    for (const char* text : copied(values, count)) texts.emplace_back(required(text, "values[i]"));
    return texts;
  });
}

graphkiln_status graphkiln_attributes_set_tensor(graphkiln_attributes* attributes, const char* name,
                                                 const graphkiln_value* tensor) {
  return set(__func__, attributes, name,
             [&] { return required(tensor, "tensor")->value.tensor(); });
}

graphkiln_status graphkiln_attributes_set_dtype(graphkiln_attributes* attributes, const char* name,
                                                graphkiln_dtype dtype) {
  return set(__func__, attributes, name, [&] { return c::to_dtype(dtype); });
}

graphkiln_status graphkiln_attributes_set_graph(graphkiln_attributes* attributes, const char* name,
                                                const graphkiln_graph* subgraph) {
  return set(__func__, attributes, name, [&] { return required(subgraph, "subgraph")->graph; });
}

const int64_t* graphkiln_attributes_ints(const graphkiln_attributes* attributes, const char* name,
                                         size_t* count) {
  return find<int64_t>(attributes, name, count);
}

const double* graphkiln_attributes_floats(const graphkiln_attributes* attributes, const char* name,
                                          size_t* count) {
  return find<double>(attributes, name, count);
}

const char* graphkiln_attributes_string(const graphkiln_attributes* attributes, const char* name,
                                        size_t index) {
  size_t count = 0;
  const auto* texts = find<std::string>(attributes, name, &count);
  return index < count ? texts[index].c_str() : nullptr;
}

const graphkiln_value* graphkiln_attributes_tensor(const graphkiln_attributes* attributes,
                                                   const char* name) {
  if (attributes == nullptr || name == nullptr) return nullptr;
  const auto found = attributes->tensors.find(name);
  return found != attributes->tensors.end() ? &found->second : nullptr;
}
