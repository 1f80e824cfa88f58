#include "api/c_handles.h"

namespace {

using namespace graphkiln;

// The two enumerations list the same types in the same order.
static_assert(GRAPHKILN_F32 == static_cast<int>(DType::F32));
static_assert(GRAPHKILN_U2 == static_cast<int>(DType::U2));

DType to_dtype(graphkiln_dtype dtype) {
  if (dtype < 0 || dtype > GRAPHKILN_U2) {
    throw c::Misuse(kiln::format("{} is no element type", dtype));
  }
  return static_cast<DType>(dtype);
}

std::vector<int64_t> to_shape(const int64_t* shape, size_t rank) {
  const std::span<const int64_t> sizes = c::array(shape, rank, "shape");
  return {sizes.begin(), sizes.end()};
}

bool is_tensor(const graphkiln_value* value) {
  return value != nullptr && value->value.is_tensor();
}

}  // namespace

graphkiln_value::graphkiln_value(Value content) : value(std::move(content)) {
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

void graphkiln_value_destroy(graphkiln_value* value) { delete value; }

bool graphkiln_value_is_sequence(const graphkiln_value* value) {
  return value != nullptr && value->value.is_sequence();
}

size_t graphkiln_sequence_length(const graphkiln_value* sequence) {
  return sequence != nullptr ? sequence->tensors.size() : 0;
}

const graphkiln_value* graphkiln_sequence_at(const graphkiln_value* sequence, size_t index) {
  return index < graphkiln_sequence_length(sequence) ? &sequence->tensors[index] : nullptr;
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

size_t graphkiln_tensor_byte_count(const graphkiln_value* tensor) {
  return is_tensor(tensor) ? tensor->value.tensor().bytes().size() : 0;
}

const void* graphkiln_tensor_data(const graphkiln_value* tensor) {
  return is_tensor(tensor) ? tensor->value.tensor().bytes().data() : nullptr;
}

void* graphkiln_tensor_mutable_data(graphkiln_value* tensor) {
  void* data = nullptr;
  if (is_tensor(tensor)) {
    c::status_of(__func__, [&] { data = tensor->value.tensor().mutable_bytes().data(); });
  }
  return data;
}
