#include <algorithm>
#include <cstring>

#include "import/common/message.h"
#include "import/tf/data_type.h"
#include "import/tf/decode.h"
#include "ir/weight.h"

namespace kiln::tf::proto {
namespace {

// A few bytes may stand for any number of equal elements.
constexpr int64_t kMaxRepeated = int64_t{4} << 30;  // bytes

enum TensorField : uint8_t {
  kType = 1,
  kShape = 2,
  kContent = 4,
  kFloats = 5,
  kDoubles = 6,
  kInts = 7,
  kStrings = 8,
  kLongs = 10,
  kBools = 11,
  kHalves = 13,
  kUnsignedInts = 16,
  kUnsignedLongs = 17,
};

int64_t byte_count(DType dtype, const PartialShape& shape) {
  if (!shape) fail("a tensor has no rank");
  int64_t bytes = size_of(dtype);
  for (const int64_t size : *shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      fail("a tensor has the impossible size {}", size);
    }
  }
  return element_count(*shape) * size_of(dtype);
}

TensorField field_for(DType dtype) {
  switch (dtype) {
    case DType::F32: return kFloats;
    case DType::F64: return kDoubles;
    case DType::I64: return kLongs;
    case DType::Bool: return kBools;
    case DType::F16:
    case DType::BF16: return kHalves;
    case DType::U32: return kUnsignedInts;
    case DType::U64: return kUnsignedLongs;
    default: return kInts;
  }
}

// The last number that the message lists stands for all later elements. An element is the first
// bytes of its number.
template <class Number>
void fill_from_list(Tensor& tensor, std::string_view bytes) {
  std::vector<Number> numbers;
  for (Message message(bytes); message.next();) {
    if (message.field() == field_for(tensor.dtype())) {
      message.append_to(numbers);
    } else {
      message.skip();
    }
  }
  if (numbers.empty()) numbers.push_back(0);
  const int64_t size = size_of(tensor.dtype());
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    std::memcpy(tensor.mutable_data() + i * size, &numbers[std::min<size_t>(i, numbers.size() - 1)],
                size);
  }
}

StoredTensor listed_tensor(DType dtype, const PartialShape& shape, std::string_view bytes,
                           Storage& storage) {
  const int64_t size = byte_count(dtype, shape);
  if (size > kMaxRepeated) return {.refusal = format("{} bytes are too many", size)};
  const auto unpack = [dtype, sizes = shape.value_or(Sizes{})](std::string_view message) {
    Tensor tensor = allocate_weight(dtype, sizes);
    if (dtype == DType::F32) {
      fill_from_list<float>(tensor, message);
    } else if (dtype == DType::F64) {
      fill_from_list<double>(tensor, message);
    } else {
      fill_from_list<int64_t>(tensor, message);
    }
    return tensor;
  };
  // This may run long after decoding, when only an Error is expected.
  const auto checked = [unpack](std::string_view message) {
    try {
      return unpack(message);
    } catch (const protozero::exception&) {
      fail("the elements of a tensor are damaged");
    }
  };
  return {.value = stored_encoded(dtype, shape.value_or(Sizes{}), storage.inside(bytes), checked)};
}

}  // namespace

PartialShape decode_shape(std::string_view bytes) {
  if (integer_field_of(bytes, 3) != 0) return std::nullopt;
  Sizes sizes;
  for (const std::string_view axis : all_of_field(bytes, 2)) {
    sizes.push_back(std::max<int64_t>(integer_field_of(axis, 1), -1));
  }
  return sizes;
}

StoredTensor raw_tensor(DataType type, const PartialShape& shape, const Bytes& bytes) {
  const std::optional<DType> dtype = find_dtype(type);
  if (!dtype) return {.refusal = unsupported_type(type)};
  const int64_t size = byte_count(*dtype, shape);
  if (size != bytes.size) fail("a tensor needs {} bytes, but has {}", size, bytes.size);
  return {.value = stored_dense(*dtype, shape.value_or(Sizes{}), bytes)};
}

Attribute decode_tensor(std::string_view bytes, Storage& storage) {
  const DataType type{integer_field_of(bytes, kType)};
  if (type == kString) {
    const std::vector<std::string_view> texts = all_of_field(bytes, kStrings);
    return List{.texts = {texts.begin(), texts.end()}};
  }
  const PartialShape shape = decode_shape(field_of(bytes, kShape));
  const std::string_view content = field_of(bytes, kContent);
  const std::optional<DType> dtype = find_dtype(type);
  if (dtype && content.empty()) return listed_tensor(*dtype, shape, bytes, storage);
  return raw_tensor(type, shape, storage.inside(content));
}

}  // namespace kiln::tf::proto
