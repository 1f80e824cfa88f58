// A sparse tensor is a tree with a level for each axis, and then one for each axis of a block. A
// level has all of its positions, or else lists some as a compressed row does.
#include <algorithm>
#include <cstring>
#include <span>

#include "base/error.h"
#include "import/tflite/decode.h"

namespace kiln::tflite {
namespace {

struct Level {
  int64_t size;
  int64_t stride;  // in the dense tensor
  bool is_compressed;
  Sizes segments;
  Sizes indices;
};

void expect(bool is_sound) {
  if (!is_sound) fail("its sparse layout does not fit its shape or its values");
}

// A union of vectors, whose type is in the field before.
Sizes index_vector(const Table& level, int field) {
  const Table vector = level.table(field);
  switch (level.scalar<uint8_t>(field - 1)) {
    case 1: return vector.list<int64_t, int32_t>(0);
    case 2: return vector.list<int64_t, uint16_t>(0);
    case 3: return vector.list<int64_t, uint8_t>(0);
    default: return {};
  }
}

std::vector<Level> decode_levels(const Table& sparsity, const Sizes& shape) {
  constexpr size_t kMaxLevels = 16;
  const std::vector<int> order = sparsity.list<int>(0);
  const std::vector<int> blocked_axes = sparsity.list<int>(1);
  const std::vector<Table> tables = sparsity.tables(2);
  const size_t count = shape.size() + blocked_axes.size();
  expect(count <= kMaxLevels && tables.size() == count &&
         std::ranges::is_permutation(order, all_axes(static_cast<int>(count))));

  Sizes sizes = shape;
  Sizes strides = row_major_strides(shape);
  for (const int axis : blocked_axes) {
    const int64_t block = tables[inverse(order)[sizes.size()]].scalar<int32_t>(1);
    expect(axis >= 0 && axis < std::ssize(shape) && block > 0 && sizes[axis] % block == 0);
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] *= block;
  }
  std::vector<Level> levels;
  for (size_t i = 0; i < count; ++i) {
    levels.push_back({sizes[order[i]], strides[order[i]], tables[i].scalar<uint8_t>(0) != 0,
                      index_vector(tables[i], 3), index_vector(tables[i], 5)});
    expect(std::ranges::is_sorted(levels.back().segments));
  }
  return levels;
}

// Calls visit(number, offset) for each stored value below entry `parent` of the level above.
template <class Visit>
void walk(std::span<const Level> levels, int64_t parent, int64_t offset, const Visit& visit) {
  if (levels.empty()) return visit(parent, offset);
  const auto& [size, stride, is_compressed, segments, indices] = levels.front();
  if (!is_compressed) {
    for (int64_t i = 0; i < size; ++i)
      walk(levels.subspan(1), parent * size + i, offset + i * stride, visit);
    return;
  }
  expect(parent + 1 < std::ssize(segments) && segments[parent] >= 0 &&
         segments[parent + 1] <= std::ssize(indices));
  for (int64_t entry = segments[parent]; entry < segments[parent + 1]; ++entry) {
    expect(indices[entry] >= 0 && indices[entry] < size);
    walk(levels.subspan(1), entry, offset + indices[entry] * stride, visit);
  }
}

}  // namespace

Tensor decode_sparse(const Table& sparsity, DType dtype, const Sizes& shape, const Bytes& values) {
  expect(element_count(shape) > 0);
  const auto densify = [=, levels = decode_levels(sparsity, shape)](std::string_view stored) {
    Tensor dense(dtype, shape);
    std::memset(dense.mutable_data(), 0, dense.byte_count());
    const int64_t size = size_of(dtype);
    walk(levels, 0, 0, [&](int64_t number, int64_t offset) {
      expect(number < std::ssize(stored) / size);
      std::memcpy(dense.mutable_data() + offset * size, &stored[number * size], size);
    });
    return dense;
  };
  const size_t most = element_count(shape) * size_of(dtype);
  return stored_encoded(dtype, shape, values.part(0, std::min(values.size, most)), densify);
}

}  // namespace kiln::tflite
