#include "provider/tensors.h"

#include <algorithm>
#include <string>

#include "graphkiln/error.h"

namespace kiln::provider {
namespace {

using graphkiln::DType;
using graphkiln::Tensor;

DType to_dtype(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return DType::Bool;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return DType::I8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16: return DType::I16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return DType::I32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return DType::I64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return DType::U8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16: return DType::U16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32: return DType::U32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64: return DType::U64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return DType::F16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return DType::BF16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return DType::F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return DType::F64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN: return DType::F8E4M3FN;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ: return DType::F8E4M3FNUZ;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2: return DType::F8E5M2;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ: return DType::F8E5M2FNUZ;
    default:
      throw graphkiln::Error("elements of ONNX's type " + std::to_string(type) +
                             " cannot be passed");
  }
}

Tensor unpack_nibbles(DType dtype, const std::vector<int64_t>& shape, const std::byte* packed) {
  Tensor result(dtype, shape);
  const std::span<std::byte> elements = result.mutable_bytes();
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = (packed[i / 2] >> (i % 2 * 4)) & std::byte{0xf};
  return result;
}

Tensor copy_of(DType dtype, const std::vector<int64_t>& shape, const std::byte* data) {
  Tensor result(dtype, shape);
  const std::span<std::byte> bytes = result.mutable_bytes();
  std::copy_n(data, bytes.size(), bytes.begin());
  return result;
}

Ort::ConstTensorTypeAndShapeInfo tensor_type(Ort::ConstValueInfo value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR)
    throw graphkiln::Error('"' + value.GetName() + "\" is not known to be a tensor");
  return type.GetTensorTypeAndShapeInfo();
}

}  // namespace

DType dtype_of(Ort::ConstValueInfo value) { return to_dtype(tensor_type(value).GetElementType()); }

std::optional<std::vector<graphkiln::Dim>> shape_of(Ort::ConstValueInfo value) {
  const Ort::ConstTensorTypeAndShapeInfo type = tensor_type(value);
  const std::vector<int64_t> sizes = type.GetShape();
  if (sizes.empty()) return std::nullopt;
  const std::vector<const char*> names = type.GetSymbolicDimensions();
  std::vector<graphkiln::Dim> shape(sizes.begin(), sizes.end());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] < 0) shape[axis] = std::string(names[axis] != nullptr ? names[axis] : "");
  }
  return shape;
}

Tensor borrow(Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const ONNXTensorElementDataType type = info.GetElementType();
  const std::vector<int64_t> shape = info.GetShape();
  const auto* data = static_cast<const std::byte*>(value.GetTensorRawData());
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4) return unpack_nibbles(DType::I4, shape, data);
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4) return unpack_nibbles(DType::U4, shape, data);

  const DType dtype = to_dtype(type);
  const size_t count = info.GetElementCount();
  const bool is_aligned =
      count == 0 || reinterpret_cast<uintptr_t>(data) % (value.GetTensorSizeInBytes() / count) == 0;
  return is_aligned ? Tensor::view(dtype, shape, data) : copy_of(dtype, shape, data);
}

Tensor copy(const Tensor& tensor) {
  return copy_of(tensor.dtype(), tensor.shape(), tensor.bytes().data());
}

}  // namespace kiln::provider
