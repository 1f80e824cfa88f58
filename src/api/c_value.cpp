#include "api/c_handles.h"

namespace {

using namespace graphkiln;
using c::to_dtype;

// The two enumerations list the same types in the same order.
static_assert(GRAPHKILN_F32 == static_cast<int>(DType::F32));
static_assert(GRAPHKILN_STRING == static_cast<int>(DType::String));

std::vector<int64_t> to_shape(const int64_t* shape, size_t rank) {
  const std::span<const int64_t> sizes = c::array(shape, rank, "shape");
  return {sizes.begin(), sizes.end()};
}

bool is_tensor(const graphkiln_value* value) {
  return value != nullptr && value->value.is_tensor();
}

bool has_numbers(const graphkiln_value* value) {
  return is_tensor(value) && value->value.tensor().dtype() != DType::String;
}

const graphkiln_value* part_of_map(const graphkiln_value* map, size_t part) {
  return map != nullptr && map->value.is_map() ? &map->tensors[part] : nullptr;
}

}  // namespace

DType c::to_dtype(graphkiln_dtype dtype) {
  if (dtype < 0 || dtype > GRAPHKILN_STRING)
    throw Misuse(kiln::format("{} is no element type", dtype));
  return static_cast<DType>(dtype);
}

graphkiln_value::graphkiln_value(Value content) : value(std::move(content)) {
  if (is_tensor(this) && !has_numbers(this)) strings = value.tensor().strings();
  if (value.is_map())
    tensors = {graphkiln_value(value.map_keys()), graphkiln_value(value.map_values())};
  if (!value.is_sequence()) return;
  for (const Tensor& tensor : value.tensors()) tensors.emplace_back(tensor);
}

graphkiln_status graphkiln_tensor_create(graphkiln_dtype dtype, const int64_t* shape, size_t rank,
                                         graphkiln_value** tensor) {
  return c::create(__func__, tensor,
                   [&] { return Tensor(to_dtype(dtype), to_shape(shape, rank)); });
}

graphkiln_status graphkiln_tensor_view(graphkiln_dtype dtype, const int64_t* shape, size_t rank,
                                       const void* data, graphkiln_value** tensor) {
  return c::create(__func__, tensor,
                   [&] { return Tensor::view(to_dtype(dtype), to_shape(shape, rank), data); });
}

graphkiln_status graphkiln_tensor_mutable_view(graphkiln_dtype dtype, const int64_t* shape,
                                               size_t rank, void* data, graphkiln_value** tensor) {
  return c::create(__func__, tensor, [&] {
    return Tensor::mutable_view(to_dtype(dtype), to_shape(shape, rank), data);
  });
}

graphkiln_status graphkiln_tensor_from_strings(const int64_t* shape, size_t rank,
                                               const graphkiln_string* strings, size_t count,
                                               graphkiln_value** tensor) {
  return c::create(__func__, tensor, [&] {
    std::vector<std::string_view> views;
    for (const auto& [data, size] : c::array(strings, count, "strings"))
      views.emplace_back(c::array(data, size, "strings[i].data").data(), size);
    return Tensor::from_strings(to_shape(shape, rank), views);
  });
}

graphkiln_status graphkiln_sequence_create(graphkiln_value* const* tensors, size_t count,
                                           graphkiln_value** sequence) {
  return c::create(__func__, sequence, [&] {
    std::vector<Tensor> content;
    for (const graphkiln_value* tensor : c::array(tensors, count, "tensors")) {
      if (!is_tensor(tensor)) {
        throw c::Misuse(kiln::format("`tensors[{}]` is not a tensor", content.size()));
      }
      content.push_back(tensor->value.tensor());
    }
    return Value::sequence(std::move(content));
  });
}

graphkiln_status graphkiln_map_create(const graphkiln_value* keys, const graphkiln_value* values,
                                      graphkiln_value** map) {
  return c::create(__func__, map, [&] {
    if (!is_tensor(keys) || !is_tensor(values))
      throw c::Misuse("`keys` or `values` is not a tensor");
    return Value::map(keys->value.tensor(), values->value.tensor());
  });
}

void graphkiln_value_destroy(graphkiln_value* value) { delete value; }

bool graphkiln_value_is_sequence(const graphkiln_value* value) {
  return value != nullptr && value->value.is_sequence();
}

size_t graphkiln_sequence_length(const graphkiln_value* sequence) {
  return graphkiln_value_is_sequence(sequence) ? sequence->tensors.size() : 0;
}

const graphkiln_value* graphkiln_sequence_at(const graphkiln_value* sequence, size_t index) {
  return index < graphkiln_sequence_length(sequence) ? &sequence->tensors[index] : nullptr;
}

const graphkiln_value* graphkiln_map_keys(const graphkiln_value* map) {
  return part_of_map(map, 0);
}
const graphkiln_value* graphkiln_map_values(const graphkiln_value* map) {
  return part_of_map(map, 1);
}

graphkiln_dtype graphkiln_tensor_dtype(const graphkiln_value* tensor) {
  return is_tensor(tensor) ? static_cast<graphkiln_dtype>(tensor->value.tensor().dtype()) : -1;
}

int64_t graphkiln_tensor_rank(const graphkiln_value* tensor) {
  return is_tensor(tensor) ? std::ssize(tensor->value.tensor().shape()) : -1;
}

const int64_t* graphkiln_tensor_shape(const graphkiln_value* tensor) {
  return is_tensor(tensor) ? tensor->value.tensor().shape().data() : nullptr;
}

graphkiln_string graphkiln_tensor_string(const graphkiln_value* tensor, size_t index) {
  if (tensor == nullptr || index >= tensor->strings.size()) return {};
  return {tensor->strings[index].data(), tensor->strings[index].size()};
}

size_t graphkiln_tensor_byte_count(const graphkiln_value* tensor) {
  return has_numbers(tensor) ? tensor->value.tensor().bytes().size() : 0;
}

const void* graphkiln_tensor_data(const graphkiln_value* tensor) {
  return has_numbers(tensor) ? tensor->value.tensor().bytes().data() : nullptr;
}

void* graphkiln_tensor_mutable_data(graphkiln_value* tensor) {
  void* data = nullptr;
  if (is_tensor(tensor)) {
    c::status_of(__func__, [&] { data = tensor->value.tensor().mutable_bytes().data(); });
  }
  return data;
}
