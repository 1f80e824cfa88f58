#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/bits.h"
#include "import/common/message.h"
#include "import/onnx/decode.h"
#include "import/onnx/element_type.h"
#include "ir/deferred.h"
#include "ir/weight.h"
#include "ops/string_tensor.h"

namespace kiln::onnx::proto {
namespace {

static_assert(std::endian::native == std::endian::little, "raw_data is copied as it is");

using Entries = std::map<std::string_view, std::string_view>;

std::pair<std::string_view, std::string_view> read_entry(std::string_view bytes) {
  enum : uint8_t { kKey = 1, kValue = 2 };
  std::pair<std::string_view, std::string_view> entry;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kKey: entry.first = m.bytes(); break;
      case kValue: entry.second = m.bytes(); break;
      default: m.skip();
    }
  }
  return entry;
}

struct TensorFields {
  std::string name;
  Sizes sizes;
  int64_t element_type = 0;
  bool is_external = false;
  Entries external;
  // The elements are in one of these.
  std::string_view raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;  // also the bits of 16-bit floats
  std::vector<std::string_view> strings;
};

TensorFields read_fields(std::string_view bytes) {
  enum : uint8_t {
    kDims = 1,
    kDataType = 2,
    kFloatData = 4,
    kInt32Data = 5,
    kStringData = 6,
    kInt64Data = 7,
    kName = 8,
    kRawData = 9,
    kDoubleData = 10,
    kUint64Data = 11,
    kExternalData = 13,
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
      case kStringData: fields.strings.push_back(m.bytes()); break;
      case kName: fields.name = m.bytes(); break;
      case kRawData: fields.raw = m.bytes(); break;
      case kDoubleData: m.append_to(fields.doubles); break;
      case kExternalData: fields.external.insert(read_entry(m.bytes())); break;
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
  Tensor tensor = allocate_weight(dtype, fields.sizes);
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

int64_t raw_size(const Sizes& sizes, DType dtype) {
  const int64_t bits = dtype == DType::Bool ? 8 : bit_width(dtype);
  return (element_count(sizes) * bits + 7) / 8;
}

int64_t byte_count(const Entries& entries, std::string_view key, int64_t otherwise) {
  if (!entries.contains(key)) return otherwise;
  const std::string_view text = entries.at(key);
  int64_t count = -1;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 0) {
    fail("the {} of its external data is \"{}\", which is no number of bytes", key, text);
  }
  return count;
}

Bytes external_bytes(const TensorFields& fields, DType dtype, Storage& storage) {
  const Entries& entries = fields.external;
  const int64_t size = raw_size(fields.sizes, dtype);
  if (const int64_t length = byte_count(entries, "length", size); length != size) {
    fail("shape {} takes {} bytes, but its external data has length {}", to_string(fields.sizes),
         size, length);
  }
  const std::string location(entries.contains("location") ? entries.at("location") : "");
  return storage.external(location, byte_count(entries, "offset", 0), size);
}

// `raw` holds the elements. If it is empty, they are among the other fields of `message`.
Tensor store(const TensorFields& fields, DType dtype, const Bytes& raw, const Bytes& message) {
  if (raw.size == 0 || raw.size != raw_size(fields.sizes, dtype)) {
    Tensor checked = copy_elements(fields, dtype);
    if (checked.byte_count() < kMinDeferredBytes) return checked;
    return stored_encoded(dtype, fields.sizes, message, [dtype](std::string_view bytes) {
      return copy_elements(read_fields(bytes), dtype);
    });
  }
  if (dtype == DType::Bool || bit_width(dtype) >= 8) return stored_dense(dtype, fields.sizes, raw);
  return stored_encoded(dtype, fields.sizes, raw, [dtype, sizes = fields.sizes](auto bytes) {
    return unpack_elements({.sizes = sizes, .raw = bytes}, dtype);
  });
}

StoredTensor store(const TensorFields& fields, DType dtype, std::string_view message,
                   Storage& storage) {
  Bytes raw = storage.inside(fields.raw);
  try {
    if (fields.is_external) raw = external_bytes(fields, dtype, storage);
  } catch (const Error& error) {
    return {.name = fields.name, .refusal = error.what()};
  }
  return {fields.name, store(fields, dtype, raw, storage.inside(message))};
}

StoredTensor store_strings(const TensorFields& fields) {
  try {
    return {.name = fields.name,
            .refusal = "it holds strings, where numbers are needed",
            .strings = std::make_shared<StringTensor>(pack_strings(fields.sizes, fields.strings))};
  } catch (const Error& error) {
    return {.name = fields.name, .refusal = error.what()};
  }
}

}  // namespace

StoredTensor decode_tensor(std::string_view bytes, Storage& storage) {
  const TensorFields fields = read_fields(bytes);
  const auto dtype = find_dtype(fields.element_type);
  if (!dtype && fields.element_type != kStringType)
    return {.name = fields.name, .refusal = unsupported_type(fields.element_type)};
  return with_context(
      [&] { return format("tensor \"{}\"", fields.name); },
      [&] { return dtype ? store(fields, *dtype, bytes, storage) : store_strings(fields); });
}

}  // namespace kiln::onnx::proto
