#include "import/tf/data_type.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::tf {
namespace {

// The type of a TF1 variable's output is that of its elements, plus this.
constexpr int64_t kReference = 100;

int64_t base_code(proto::DataType type) {
  return type.code > kReference ? type.code - kReference : type.code;
}

std::string unsupported_name(int64_t code) {
  switch (code) {
    case 7: return "string";
    case 8: return "complex64";
    case 18: return "complex128";
    case 20: return "resource";
    case 21: return "variant";
    default: return format("{}", code);
  }
}

}  // namespace

std::optional<DType> find_dtype(proto::DataType type) {
  switch (base_code(type)) {
    case 1: return DType::F32;
    case 2: return DType::F64;
    case 3:
    case 13: return DType::I32;
    case 4:
    case 12: return DType::U8;
    case 5:
    case 15: return DType::I16;
    case 6:
    case 11: return DType::I8;
    case 9: return DType::I64;
    case 10: return DType::Bool;
    case 14: return DType::BF16;
    case 16:
    case 17: return DType::U16;
    case 19: return DType::F16;
    case 22: return DType::U32;
    case 23: return DType::U64;
    default: return std::nullopt;
  }
}

std::string unsupported_type(proto::DataType type) {
  return format("the element type {} is not supported", unsupported_name(base_code(type)));
}

std::optional<proto::DataType> part_type(proto::DataType type) {
  switch (base_code(type)) {
    case 8: return proto::DataType{1};
    case 18: return proto::DataType{2};
    default: return std::nullopt;
  }
}

bool has_complex_type(const proto::Node& node) {
  return std::ranges::any_of(node.attributes, [](const auto& attribute) {
    const auto* type = std::get_if<proto::DataType>(&attribute.second);
    return type != nullptr && part_type(*type);
  });
}

DType to_dtype(proto::DataType type) {
  const std::optional<DType> dtype = find_dtype(type);
  if (!dtype) fail("{}", unsupported_type(type));
  return *dtype;
}

}  // namespace kiln::tf
