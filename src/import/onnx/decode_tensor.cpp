#include <algorithm>
#include <bit>
#include <cstring>

#include "base/bits.h"
#include "import/message.h"
#include "import/onnx/decode.h"
#include "import/onnx/element_type.h"

namespace kiln::onnx::proto {
namespace {

static_assert(std::endian::native == std::endian::little, "raw_data is copied as it is");

struct TensorFields {
  std::string name;
  Sizes sizes;
  int64_t element_type = 0;
  bool is_external = false;
  // The elements are in one of these.
  std::string_view raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;  // also the bits of 16-bit floats
};

TensorFields read_fields(std::string_view bytes) {
  enum : uint8_t {
    kDims = 1,
    kDataType = 2,
    kFloatData = 4,
    kInt32Data = 5,
    kInt64Data = 7,
    kName = 8,
    kRawData = 9,
    kDoubleData = 10,
    kUint64Data = 11,
    kDataLocation = 14
  };
  TensorFields fields;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kDims: m.append_to(fields.sizes); break;
      case kDataType: fields.element_type = m.number(); break;
      case kFloatData: m.append_to(fields.floats); break;
      case kInt32Data:
      case kInt64Data:
      case kUint64Data: m.append_to(fields.integers); break;
      case kName: fields.name = m.bytes(); break;
      case kRawData: fields.raw = m.bytes(); break;
      case kDoubleData: m.append_to(fields.doubles); break;
      case kDataLocation: fields.is_external = m.number() != 0; break;
      default: m.skip();
    }
  }
  return fields;
}

// Where the elements lie. If `stride` exceeds their size, they are the low bytes of wider integers.
struct Elements {
  std::string_view bytes;
  int64_t stride;
};

template <class T>
Elements elements_in(const std::vector<T>& numbers) {
  return {{reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)}, sizeof(T)};
}

Elements find_elements(const TensorFields& fields, DType dtype) {
  if (!fields.raw.empty()) return {fields.raw, size_of(dtype)};
  if (dtype == DType::F32) return elements_in(fields.floats);
  if (dtype == DType::F64) return elements_in(fields.doubles);
  return elements_in(fields.integers);
}

// Types of under 8 bits lie end to end. Only the 6-bit ones have an integer each in `int32_data`.
bool is_packed(const TensorFields& fields, DType dtype) {
  return bit_width(dtype) < 8 && (bit_width(dtype) != 6 || !fields.raw.empty());
}

Tensor unpack_elements(const TensorFields& fields, DType dtype) {
  const std::string low_bytes(fields.integers.begin(), fields.integers.end());
  const std::string_view bytes = fields.raw.empty() ? low_bytes : fields.raw;
  const int64_t count = element_count(fields.sizes);
  if (const int64_t needed = (count * bit_width(dtype) + 7) / 8; std::ssize(bytes) != needed) {
    fail("shape {} takes {} bytes, but there are {}", to_string(fields.sizes), needed,
         bytes.size());
  }
  Tensor tensor(dtype, fields.sizes);
  unpack_bits(reinterpret_cast<const uint8_t*>(bytes.data()), bit_width(dtype), count,
              tensor.mutable_data<uint8_t>());
  return tensor;
}

Tensor copy_elements(const TensorFields& fields, DType dtype) {
  if (is_packed(fields, dtype)) return unpack_elements(fields, dtype);
  const auto [bytes, stride] = find_elements(fields, dtype);
  const int64_t count = element_count(fields.sizes);
  if (std::ssize(bytes) != count * stride) {
    fail("shape {} has {} elements, but there is data for {}", to_string(fields.sizes), count,
         static_cast<double>(bytes.size()) / static_cast<double>(stride));
  }
  Tensor tensor(dtype, fields.sizes);
  char* data = tensor.mutable_data<char>();
  const int64_t size = size_of(dtype);
  if (dtype == DType::Bool) {
    for (int64_t i = 0; i < count; ++i) data[i] = bytes[i * stride] != 0 ? 1 : 0;
  } else if (stride == size) {
    std::copy(bytes.begin(), bytes.end(), data);
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(data + i * size, &bytes[i * stride], size);
  }
  return tensor;
}

}  // namespace

Tensor StoredTensor::get() const {
  if (!refusal.empty()) fail("tensor \"{}\": {}", name, refusal);
  return value;
}

StoredTensor decode_tensor(std::string_view bytes) {
  const TensorFields fields = read_fields(bytes);
  StoredTensor stored{.name = fields.name};
  if (fields.is_external) {
    stored.refusal = "external data is not supported; save the model as one file";
  } else if (const auto dtype = find_dtype(fields.element_type)) {
    stored.value = with_context([&] { return format("tensor \"{}\"", fields.name); },
                                [&] { return copy_elements(fields, *dtype); });
  } else {
    stored.refusal = unsupported_type(fields.element_type);
  }
  return stored;
}

}  // namespace kiln::onnx::proto
