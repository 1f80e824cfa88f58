#include "cli/npy.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  DType dtype;
  std::string_view code;
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {DType::Bool, "b1"},
    {DType::I8, "i1"},
    {DType::I16, "i2"},
    {DType::I32, "i4"},
    {DType::I64, "i8"},
    {DType::U8, "u1"},
    {DType::U16, "u2"},
    {DType::U32, "u4"},
    {DType::U64, "u8"},
    {DType::F16, "f2"},
    {DType::BF16, "V2"},
    {DType::F32, "f4"},
    {DType::F64, "f8"},
    // ml_dtypes' names for the storage-only types. Only the model can tell which one is meant.
    {DType::U8, "V1"},
    {DType::U8, "f1"},
});

std::string_view code_of(DType dtype) {
  return is_storage_only(dtype) ? "V1"
                                : std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype)->code;
}

// Removes and returns the first `count` bytes.
std::string_view take(std::string_view& bytes, size_t count) {
  if (count > bytes.size()) fail("the .npy data is cut short");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::string_view take_header(std::string_view& bytes) {
  if (take(bytes, kMagic.size()) != kMagic) fail("this is no .npy data");
  const int version = static_cast<unsigned char>(take(bytes, 2).front());
  if (version < 1 || version > 3) fail("version {} of the .npy format is unknown", version);
  uint32_t length = 0;
  std::ranges::copy(take(bytes, version == 1 ? 2 : 4), reinterpret_cast<char*>(&length));
  return take(bytes, length);
}

// The header from where the value of `key` starts.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == header.npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == header.npos) fail("the .npy header lacks \"{}\"", key);
  return header.substr(start);
}

DType parse_dtype(std::string_view descr) {
  if (descr.starts_with('[')) fail("a structured array is no input for a model");
  const std::string_view text = descr.substr(1, descr.find(descr.front(), 1) - 1);
  for (const auto& [dtype, code] : kTypeCodes) {
    if (!text.empty() && text.substr(1) == code) return dtype;
  }
  fail("no model takes numpy's element type '{}'", text.substr(0, 16));
}

Sizes parse_shape(std::string_view shape) {
  const size_t close = shape.find(')');
  if (!shape.starts_with('(') || close == shape.npos) fail("the .npy header has a damaged shape");
  Sizes sizes;
  for (const std::string_view item : split_list(shape.substr(1, close - 1))) {
    const std::optional<int64_t> size = parse_integer(item);
    if (!size) fail("the .npy header has a damaged shape");
    sizes.push_back(*size);
  }
  return sizes;
}

// Copies elements whose first axis varies fastest.
void copy_fortran_order(std::string_view from, Tensor& to) {
  const int64_t width = size_of(to.dtype());
  const int64_t count = to.count();
  const Sizes strides = row_major_strides(to.sizes());
  for (int64_t index = 0; index < count; ++index) {
    int64_t place = 0;
    for (int64_t axis = 0, rest = index; axis < to.rank(); rest /= to.sizes()[axis++]) {
      place += rest % to.sizes()[axis] * strides[axis];
    }
    std::copy_n(from.begin() + index * width, width, to.mutable_data<char>() + place * width);
  }
}

void swap_byte_order(Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  char* const end = tensor.mutable_data<char>() + tensor.byte_count();
  for (char* at = tensor.mutable_data<char>(); at != end; at += width) std::reverse(at, at + width);
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor decode_npy(std::string_view bytes) {
  const std::string_view header = take_header(bytes);
  const std::string_view descr = value_of(header, "descr");
  const DType dtype = parse_dtype(descr);
  const Sizes sizes = parse_shape(value_of(header, "shape"));
  const std::string_view elements = take(bytes, element_count(sizes) * size_of(dtype));

  Tensor tensor(dtype, sizes);
  if (value_of(header, "fortran_order").starts_with("True")) {
    copy_fortran_order(elements, tensor);
  } else {
    std::ranges::copy(elements, tensor.mutable_data<char>());
  }
  if (descr[1] == '>') swap_byte_order(tensor);
  return tensor;
}

std::string encode_npy(const Tensor& tensor) {
  std::string header =
      format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code_of(tensor.dtype()),
             join(tensor.sizes(), [](int64_t size) { return format("{},", size); }, " "));
  // The header ends in a newline, and is padded so that the elements start at a multiple of 64.
  const size_t prefix = kMagic.size() + 4;
  header.resize((prefix + header.size() + 64) / 64 * 64 - prefix, ' ');
  header.back() = '\n';

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes += header;
  bytes.append(tensor.data<char>(), tensor.byte_count());
  return bytes;
}

}  // namespace kiln::cli
