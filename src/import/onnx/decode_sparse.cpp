#include <cstring>

#include "import/common/message.h"
#include "import/onnx/decode.h"
#include "ir/weight.h"

namespace kiln::onnx::proto {
namespace {

// Indices are row-major offsets, or else rows of one coordinate for each axis.
Sizes offsets_of(const Tensor& indices, int64_t count, const Sizes& sizes) {
  const Sizes limits = indices.rank() == 1 ? Sizes{element_count(sizes)} : sizes;
  if (indices.sizes() != Sizes{count} && indices.sizes() != Sizes{count, std::ssize(sizes)}) {
    fail("indices of shape {} do not fit {} values in shape {}", to_string(indices.sizes()), count,
         to_string(sizes));
  }
  const std::vector<int64_t> coordinates = indices.integers();
  auto coordinate = coordinates.begin();
  Sizes offsets(count);
  for (int64_t& offset : offsets) {
    for (const int64_t limit : limits) {
      if (*coordinate < 0 || *coordinate >= limit) {
        fail("index {} is out of range for shape {}", *coordinate, to_string(sizes));
      }
      offset = offset * limit + *coordinate++;
    }
  }
  return offsets;
}

Tensor densify(const Tensor& values, const StoredTensor& indices, const Sizes& sizes) {
  Tensor dense = allocate_weight(values.dtype(), sizes);
  const Sizes offsets =
      values.count() > 0 ? offsets_of(indices.get(), values.count(), sizes) : Sizes();
  std::memset(dense.mutable_data(), 0, dense.byte_count());
  const int64_t size = size_of(values.dtype());
  for (int64_t i = 0; i < values.count(); ++i) {
    std::memcpy(dense.mutable_data() + offsets[i] * size, values.data() + i * size, size);
  }
  return dense;
}

}  // namespace

StoredTensor decode_sparse_tensor(std::string_view bytes, Storage& storage) {
  enum : uint8_t { kValues = 1, kIndices = 2, kDims = 3 };
  StoredTensor values{.refusal = "it has no values"};
  StoredTensor indices{.name = "indices", .refusal = "it is missing"};
  Sizes sizes;
  for (Message m(bytes); m.next();) {
    switch (m.field()) {
      case kValues: values = decode_tensor(m.bytes(), storage); break;
      case kIndices: indices = decode_tensor(m.bytes(), storage); break;
      case kDims: m.append_to(sizes); break;
      default: m.skip();
    }
  }
  if (!values.refusal.empty()) return {.name = values.name, .refusal = values.refusal};
  return {values.name, with_context([&] { return format("sparse tensor \"{}\"", values.name); },
                                    [&] { return densify(values.get(), indices, sizes); })};
}

}  // namespace kiln::onnx::proto
