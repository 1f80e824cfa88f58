#include "ops/update_cache.h"

#include <algorithm>

#include "ops/rules.h"

namespace kiln {

Types UpdateCache::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 3);
  expect_same_dtype(kName, inputs[0], inputs[1]);
  expect_same_dtype(kName, inputs[2], {DType::I64, {}});
  expect_entries(kName, "the cache", inputs[0].shape.size(), 4);
  expect_entries(kName, "the new rows", inputs[1].shape.size(), 4);
  Shape shape = inputs[0].shape;
  expect_shape(kName, inputs[1], {shape[0], shape[1], inputs[1].shape[kAxis], shape[3]});
  expect_shape(kName, inputs[2], {shape[0], 1, 1, 1});
  for (const int axis : {0, 1, 3}) shape[axis] = plainer(inputs[1].shape[axis], shape[axis]);
  shape[kAxis] = length;
  return {{inputs[0].dtype, shape}};
}

void UpdateCache::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(UpdateCache{e.size(length)}, e);
  const Sizes& sizes = result.sizes();
  const int64_t past = e.input(0).sizes()[kAxis];
  const int64_t tokens = e.input(1).sizes()[kAxis];
  const int64_t row_bytes = sizes[3] * size_of(result.dtype());
  std::fill_n(result.mutable_data(), result.byte_count(), std::byte{0});
  for (int64_t head = 0; head < sizes[0] * sizes[1]; ++head) {
    const int64_t start = std::clamp<int64_t>(e.input(2).data<int64_t>()[head / sizes[1]], 0, past);
    std::byte* out = result.mutable_data() + head * sizes[kAxis] * row_bytes;
    out = std::copy_n(e.input(0).data() + head * past * row_bytes, start * row_bytes, out);
    std::copy_n(e.input(1).data() + head * tokens * row_bytes,
                std::min(tokens, sizes[kAxis] - start) * row_bytes, out);
  }
}

}  // namespace kiln
