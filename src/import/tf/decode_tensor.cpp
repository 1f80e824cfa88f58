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
  kComplexFloats = 9,
  kLongs = 10,
  kBools = 11,
  kComplexDoubles = 12,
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

TensorField field_for(DType dtype, int parts) {
  switch (dtype) {
    case DType::F32: return parts == 2 ? kComplexFloats : kFloats;
    case DType::F64: return parts == 2 ? kComplexDoubles : kDoubles;
    case DType::I64: return kLongs;
    case DType::Bool: return kBools;
    case DType::F16:
    case DType::BF16: return kHalves;
    case DType::U32: return kUnsignedInts;
    case DType::U64: return kUnsignedLongs;
    default: return kInts;
  }
}

// The last element that the message lists, which has so many parts, stands for all later ones. A
// part is the first bytes of its number.
template <class Number>
void fill_from_list(Tensor& tensor, std::string_view bytes, int parts) {
  std::vector<Number> numbers;
  for (Message message(bytes); message.next();) {
    if (message.field() == field_for(tensor.dtype(), parts)) {
      message.append_to(numbers);
    } else {
      message.skip();
    }
  }
  if (numbers.size() < parts) numbers.resize(parts);
  const size_t last = numbers.size() - parts;
  const int64_t size = size_of(tensor.dtype());
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    std::memcpy(tensor.mutable_data() + i * size, &numbers[i < last ? i : last + i % parts], size);
  }
}

StoredTensor listed_tensor(DType dtype, const PartialShape& shape, int parts,
                           std::string_view bytes, Storage& storage) {
  const int64_t size = byte_count(dtype, shape);
  if (size > kMaxRepeated) return {.refusal = format("{} bytes are too many", size)};
  const auto unpack = [dtype, parts, sizes = shape.value_or(Sizes{})](std::string_view message) {
    Tensor tensor = allocate_weight(dtype, sizes);
    if (dtype == DType::F32) {
      fill_from_list<float>(tensor, message, parts);
    } else if (dtype == DType::F64) {
      fill_from_list<double>(tensor, message, parts);
    } else {
      fill_from_list<int64_t>(tensor, message, parts);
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

PartialShape with_axis_of_parts(PartialShape shape) {
  if (shape) shape->push_back(2);
  return shape;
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
  if (const auto part = part_type(type)) return raw_tensor(*part, with_axis_of_parts(shape), bytes);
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
  if (dtype && content.empty()) return listed_tensor(*dtype, shape, 1, bytes, storage);
  if (const auto part = part_type(type); part && content.empty())
    return listed_tensor(to_dtype(*part), with_axis_of_parts(shape), 2, bytes, storage);
  return raw_tensor(type, shape, storage.inside(content));
}

}  // namespace kiln::tf::proto
