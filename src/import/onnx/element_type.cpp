#include "import/onnx/element_type.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace kiln::onnx {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

// By code.
constexpr ElementType kElementTypes[] = {
    {"UNDEFINED"},
    {"FLOAT", DType::F32},
    {"UINT8", DType::U8},
    {"INT8", DType::I8},
    {"UINT16", DType::U16},
    {"INT16", DType::I16},
    {"INT32", DType::I32},
    {"INT64", DType::I64},
    {"STRING"},
    {"BOOL", DType::Bool},
    {"FLOAT16", DType::F16},
    {"DOUBLE", DType::F64},
    {"UINT32", DType::U32},
    {"UINT64", DType::U64},
    {"COMPLEX64"},
    {"COMPLEX128"},
    {"BFLOAT16", DType::BF16},
    {"FLOAT8E4M3FN", DType::F8E4M3FN},
    {"FLOAT8E4M3FNUZ", DType::F8E4M3FNUZ},
    {"FLOAT8E5M2", DType::F8E5M2},
    {"FLOAT8E5M2FNUZ", DType::F8E5M2FNUZ},
    {"UINT4", DType::U4},
    {"INT4", DType::I4},
    {"FLOAT4E2M1", DType::F4E2M1},
    {"FLOAT8E8M0", DType::F8E8M0},
    {"UINT2", DType::U2},
    {"INT2", DType::I2},
    {"FLOAT6E2M3", DType::F6E2M3},
    {"FLOAT6E3M2", DType::F6E3M2},
};

bool is_listed(int64_t code) { return code >= 0 && code < std::ssize(kElementTypes); }

}  // namespace

std::optional<DType> find_dtype(int64_t code) {
  return is_listed(code) ? kElementTypes[code].dtype : std::nullopt;
}

DType to_dtype(int64_t code) {
  if (const auto dtype = find_dtype(code)) return *dtype;
  throw Error(unsupported_type(code));
}

DType to_dtype(std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (type.name == name && type.dtype) return *type.dtype;
  }
  fail("element type {} is not supported", name);
}

int64_t type_code(DType dtype) {
  return std::ranges::find(kElementTypes, dtype, &ElementType::dtype) - std::begin(kElementTypes);
}

std::string unsupported_type(int64_t code) {
  if (!is_listed(code)) return format("element type {} is unknown", code);
  return format("element type {} is not supported", kElementTypes[code].name);
}

}  // namespace kiln::onnx
