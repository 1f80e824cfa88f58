#include "cli/npy.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/unicode.h"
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

// Such as <f4.
std::string_view type_name(std::string_view descr) {
  if (descr.starts_with('[')) fail("a structured array is no input for a model");
  return descr.substr(1, descr.find(descr.front(), 1) - 1);
}

DType parse_dtype(std::string_view text) {
  if (text == "|O") fail("numpy pickles an array of objects; save strings with astype(str)");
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
void copy_fortran_order(std::string_view from, const Sizes& sizes, int64_t width, char* to) {
  const int64_t count = element_count(sizes);
  const Sizes strides = row_major_strides(sizes);
  for (int64_t index = 0; index < count; ++index) {
    int64_t place = 0;
    for (int64_t axis = 0, rest = index; axis < std::ssize(sizes); rest /= sizes[axis++]) {
      place += rest % sizes[axis] * strides[axis];
    }
    std::copy_n(from.begin() + index * width, width, to + place * width);
  }
}

void swap_byte_order(Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  char* const end = tensor.mutable_data<char>() + tensor.byte_count();
  for (char* at = tensor.mutable_data<char>(); at != end; at += width) std::reverse(at, at + width);
}

// An array of `sizes`, whose elements are each `units` values of `dtype`, as a vector of those.
Tensor take_values(std::string_view bytes, std::string_view header, const Sizes& sizes, DType dtype,
                   int64_t units) {
  const int64_t count = element_count(Sizes{element_count(sizes), units});
  const std::string_view data = take(bytes, count * size_of(dtype));
  Tensor values(dtype, {count});
  if (value_of(header, "fortran_order").starts_with("True")) {
    copy_fortran_order(data, sizes, units * size_of(dtype), values.mutable_data<char>());
  } else {
    std::ranges::copy(data, values.mutable_data<char>());
  }
  if (value_of(header, "descr")[1] == '>') swap_byte_order(values);
  return values;
}

// numpy pads each string with zeros.
template <class Unit>
std::basic_string_view<Unit> string_at(const Tensor& units, int64_t start, int64_t width) {
  const std::basic_string_view<Unit> padded(units.data<Unit>() + start, width);
  return padded.substr(0, padded.find_last_not_of(Unit{0}) + 1);
}

std::string encoded(std::string_view type, const Sizes& sizes, std::string_view data) {
  std::string header = format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", type,
                              join(sizes, [](int64_t size) { return format("{},", size); }, " "));
  // The header ends in a newline, and is padded so that the elements start at a multiple of 64.
  const size_t prefix = kMagic.size() + 4;
  header.resize((prefix + header.size() + 64) / 64 * 64 - prefix, ' ');
  header.back() = '\n';

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes += header;
  bytes += data;
  return bytes;
}

std::string encoded_bytes(const StringArray& array) {
  size_t width = 1;
  for (const std::string& string : array.strings) width = std::max(width, string.size());
  std::string data;
  for (const std::string& string : array.strings)
    data.append(string).append(width - string.size(), '\0');
  return encoded(format("|S{}", width), array.sizes, data);
}

std::string encoded_strings(const StringArray& array) {
  if (!std::ranges::all_of(array.strings, is_utf8)) return encoded_bytes(array);
  int64_t width = 1;
  for (const std::string& string : array.strings) width = std::max(width, character_count(string));
  std::u32string codes;
  for (const std::string& string : array.strings) {
    const size_t end = codes.size() + width;
    codes.append(to_code_points(string)).resize(end);
  }
  return encoded(format("<U{}", width), array.sizes,
                 {reinterpret_cast<const char*>(codes.data()), codes.size() * sizeof(char32_t)});
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Elements decode_npy(std::string_view bytes) {
  const std::string_view header = take_header(bytes);
  const std::string_view type = type_name(value_of(header, "descr"));
  const Sizes sizes = parse_shape(value_of(header, "shape"));
  const bool is_string = type.size() > 2 && (type[1] == 'S' || type[1] == 'U');
  const int64_t width = is_string ? parse_integer(type.substr(2)).value_or(0) : 0;
  if (width < 1) return take_values(bytes, header, sizes, parse_dtype(type), 1).reshaped(sizes);

  const bool is_str = type[1] == 'U';
  const Tensor units = take_values(bytes, header, sizes, is_str ? DType::U32 : DType::U8, width);
  StringArray array{sizes};
  for (int64_t start = 0, end = units.count(); start < end; start += width) {
    array.strings.push_back(is_str ? from_code_points(string_at<char32_t>(units, start, width))
                                   : std::string(string_at<char>(units, start, width)));
  }
  return array;
}

std::string encode_npy(const Elements& elements) {
  const auto* tensor = std::get_if<Tensor>(&elements);
  if (tensor == nullptr) return encoded_strings(std::get<StringArray>(elements));
  return encoded(format("<{}", code_of(tensor->dtype())), tensor->sizes(),
                 {tensor->data<char>(), static_cast<size_t>(tensor->byte_count())});
}

}  // namespace kiln::cli
