#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/bits.h"
#include "base/error.h"
#include "import/tf/data_type.h"
#include "import/tflite/decode.h"

namespace kiln::tflite {
namespace {

struct TensorType {
  int tensorflow_code;
  int packed_bits = 0;  // if several share a byte; they are widened to one each
};

// By their codes: FLOAT32, FLOAT16, INT32, UINT8, INT64, STRING, BOOL, INT16, COMPLEX64, INT8,
// FLOAT64, COMPLEX128, UINT64, RESOURCE, VARIANT, UINT32, UINT16, INT4, BFLOAT16, INT2, UINT4, and
// two 8-bit floats.
constexpr auto kTypes = std::to_array<TensorType>(
    {{1},  {19}, {3},  {4},  {9},  {7},    {10}, {5},    {8},    {6},  {2}, {18},
     {23}, {20}, {21}, {22}, {17}, {6, 4}, {14}, {6, 2}, {4, 4}, {25}, {24}});

enum class Details : uint8_t { None, Custom, Blockwise };

Tensor unpack(std::string_view bytes, DType dtype, const Sizes& shape, int bits) {
  Tensor tensor(dtype, shape);
  const std::span values(tensor.mutable_data<uint8_t>(), tensor.count());
  unpack_bits(reinterpret_cast<const uint8_t*>(bytes.data()), bits, tensor.count(), values.data());
  const int sign = is_signed(dtype) ? 1 << (bits - 1) : 0;
  for (uint8_t& value : values) value = (value ^ sign) - sign;
  return tensor;
}

StoredTensor decode_value(const Table& table, const schema::Tensor& tensor, int packed_bits,
                          const Bytes& bytes) {
  const std::optional<DType> dtype = tf::find_dtype(tensor.type);
  if (!dtype) return {tensor.name, {}, tf::unsupported_type(tensor.type)};
  const Sizes& shape = tensor.shape;
  if (const Table sparsity = table.table(6)) {
    if (packed_bits != 0) return {tensor.name, {}, "sparse weights must have at least 8 bits"};
    return {tensor.name, decode_sparse(sparsity, *dtype, shape, bytes)};
  }
  const int64_t bits = packed_bits != 0 ? packed_bits : 8 * size_of(*dtype);
  const auto needed = static_cast<size_t>(element_count(shape) * bits + 7) / 8;
  if (bytes.size < needed)
    fail("its shape {} needs {} bytes, but it has {}", to_string(shape), needed, bytes.size);
  if (packed_bits == 0) return {tensor.name, stored_dense(*dtype, shape, bytes.part(0, needed))};
  return {tensor.name,
          stored_encoded(*dtype, shape, bytes.part(0, needed), [=](std::string_view packed) {
            return unpack(packed, *dtype, shape, packed_bits);
          })};
}

// With one scale, or one for each position on an axis.
std::optional<schema::Quantization> decode_linear(const Table& table, DType dtype,
                                                  const Sizes& shape) {
  const std::vector<double> scales = table.list<double, float>(2);
  Sizes zero_points = table.list<int64_t>(3);
  if (scales.empty() || scales == std::vector{0.0}) return std::nullopt;  // only a range is known
  if (!std::ranges::all_of(scales, [](double scale) { return std::isfinite(scale); }))
    fail("its quantisation has a scale that is not finite");
  if (zero_points.size() <= 1)
    zero_points.resize(scales.size(), zero_points.empty() ? 0 : zero_points[0]);

  Sizes sizes;
  if (scales.size() > 1) {
    // Old converters give a bias the axis of its weights.
    const int axis = shape.size() == 1 ? 0 : table.scalar<int32_t>(6);
    if (axis < 0 || axis >= std::ssize(shape) || shape[axis] != std::ssize(scales))
      fail("it has {} scales for axis {} of shape {}", scales.size(), axis, to_string(shape));
    sizes.assign(shape.size(), 1);
    sizes[axis] = shape[axis];
  }
  if (zero_points.size() != scales.size())
    fail("it has {} scales, but {} zero points", scales.size(), zero_points.size());
  return schema::Quantization{Tensor::from_doubles(DType::F32, sizes, scales),
                              Tensor::from_integers(dtype, sizes, zero_points)};
}

// Its scales are another of the graph's tensors.
schema::Quantization decode_blockwise(const Table& table, const schema::Tensor& weights,
                                      const std::vector<schema::Tensor>& all) {
  const auto index = table.scalar<int32_t>(0);
  const int64_t block = table.scalar<int32_t>(2);
  Sizes sizes = weights.shape;
  if (table.scalar<int32_t>(1) >= 0 || !table.list<int>(3).empty())
    fail("blocks with zero points, or on several axes, are not supported");
  if (block < 1 || sizes.empty() || sizes.back() % block != 0)
    fail("its shape {} does not divide into blocks of {}", to_string(sizes), block);
  sizes.back() /= block;
  sizes.push_back(1);
  const StoredTensor* scales =
      index >= 0 && index < std::ssize(all) && all[index].value ? &*all[index].value : nullptr;
  if (scales == nullptr || scales->get().count() != element_count(sizes))
    fail("it has no constant with a scale for each block");
  return {scales->get().reshaped(sizes), Tensor::from_integers(tf::to_dtype(weights.type), {}, {0}),
          block};
}

std::optional<schema::Quantization> decode_quantization(const Table& table,
                                                        const schema::Tensor& tensor,
                                                        const std::vector<schema::Tensor>& all) {
  const std::optional<DType> dtype = tf::find_dtype(tensor.type);
  if (!dtype || !is_integer(*dtype)) return std::nullopt;
  const auto details = table.scalar<Details>(4);
  if (details == Details::Blockwise) return decode_blockwise(table.table(5), tensor, all);
  if (details != Details::None) fail("its kind of quantisation is not supported");
  return decode_linear(table, *dtype, tensor.shape);
}

schema::Tensor decode_tensor(const Table& table, std::string name,
                             const std::vector<Bytes>& buffers) {
  const auto code = table.scalar<uint8_t>(1);
  if (code >= kTypes.size()) fail("its element type {} is not supported", code);
  schema::Tensor tensor{.name = std::move(name),
                        .type = {kTypes[code].tensorflow_code},
                        .shape = table.list<int64_t, int32_t>(0),
                        .is_variable = table.scalar<uint8_t>(5) != 0};
  // Old files cannot tell a scalar from a tensor of unknown rank.
  if (!tensor.shape.empty() || table.scalar<uint8_t>(8) != 0) tensor.signature = tensor.shape;
  if (Sizes sizes = table.list<int64_t, int32_t>(7); !sizes.empty())
    tensor.signature = std::move(sizes);

  const auto buffer = table.scalar<uint32_t>(2);
  if (buffer != 0 && buffer >= buffers.size())
    fail("it refers to buffer {}, but there are {}", buffer, buffers.size());
  if (table.scalar<uint32_t>(10) != 0) {
    tensor.value = {tensor.name, {}, "weights in another file are not supported"};
  } else if (buffer != 0 && buffers[buffer].size > 0 && !tensor.is_variable) {
    tensor.value = decode_value(table, tensor, kTypes[code].packed_bits, buffers[buffer]);
  }
  return tensor;
}

}  // namespace

std::vector<schema::Tensor> decode_tensors(const Table& subgraph,
                                           const std::vector<Bytes>& buffers) {
  const std::vector<Table> tables = subgraph.tables(0);
  std::vector<schema::Tensor> tensors;
  for (const Table& table : tables) {
    std::string name = table.text(3);
    if (name.empty()) name = format("tensor_{}", tensors.size());
    tensors.push_back(with_context([&] { return format("tensor \"{}\"", name); },
                                   [&] { return decode_tensor(table, name, buffers); }));
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].quantization =
        with_context([&] { return format("tensor \"{}\"", tensors[i].name); },
                     [&] { return decode_quantization(tables[i].table(4), tensors[i], tensors); });
  }
  return tensors;
}

}  // namespace kiln::tflite
