#include "ops/indexing.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "ir/condition.h"
#include "ops/pointwise.h"
#include "ops/rules.h"
#include "ops/walk.h"
#include "ops/wide.h"

namespace kiln {
namespace {

[[noreturn]] void fail_out_of_range(int64_t index, int axis, const Tensor& data) {
  fail("index {} is out of range for axis {} of {}", index, axis, to_string(data.type()));
}

void expect_indices(std::string_view op, const Type& index) {
  if (index.dtype == DType::I32 || index.dtype == DType::I64) return;
  fail("{} takes i32 or i64 indices, but has {}", op, to_string(index));
}

// Goes through `box` in row-major order, and calls `visit(offsets, count, first)` with where in
// `data` a few of its elements are. `indices` has one tensor for each of `axes`.
template <class Visit>
void locate(const Sizes& box, const Tensor& data, const Axes& axes, const Tensors& indices,
            Visit visit) {
  const Sizes strides = row_major_strides(data.sizes());
  std::vector<Placement> placements = {broadcasting(data.sizes())};
  for (size_t k = 0; k < axes.size(); ++k) {
    placements[0].strides[axes[k]] = 0;
    placements.push_back(broadcasting(indices[k].sizes()));
  }

  std::array<int64_t, kChunk> offsets;
  std::array<int64_t, kChunk> index;
  int64_t first = 0;
  for (Walk walk(box, placements, kChunk); !walk.done(); walk.next()) {
    const int64_t length = walk.length();
    for (int64_t i = 0; i < length; ++i) offsets[i] = walk.offset(0) + i * walk.stride(0);
    for (size_t k = 0; k < axes.size(); ++k) {
      const int64_t size = data.sizes()[axes[k]];
      load(indices[k], walk.offset(k + 1), walk.stride(k + 1), length, index.data());
      for (int64_t i = 0; i < length; ++i) {
        if (index[i] < -size || index[i] >= size) fail_out_of_range(index[i], axes[k], data);
        offsets[i] += (index[i] < 0 ? index[i] + size : index[i]) * strides[axes[k]];
      }
    }
    visit(offsets.data(), length, first);
    first += length;
  }
}

void gather(const Tensor& data, const Axes& axes, const Tensors& indices, Tensor& result) {
  locate(result.sizes(), data, axes, indices,
         [&](const int64_t* offsets, int64_t count, int64_t first) {
           copy_picked(data, offsets, count, result, first);
         });
}

void apply_update(std::optional<Reduction> reduction, const Tensor& updates, int64_t from,
                  Tensor& result, int64_t to) {
  if (!reduction) return copy_picked(updates, &from, 1, result, to);
  with_wide_type(result.dtype(), [&]<class Wide>(Wide) {
    const Wide total = combine(*reduction, element<Wide>(result, to), element<Wide>(updates, from));
    store(&total, 1, result, to);
  });
}

// Where the tables for a Resize's axis number `k` are among its inputs.
size_t table_index(const Resize& resize, size_t k) { return 1 + k * (resize.weighted ? 2 : 1); }

void expect_in_range(const Tensor& positions, int axis, const Tensor& data) {
  for (const int64_t position : positions.integers()) {
    if (position < 0 || position >= data.sizes()[axis]) fail_out_of_range(position, axis, data);
  }
}

// Resamples one axis. The result is f64, so that several axes in a row round only once.
Tensor weigh_taps(const Tensor& x, int axis, const Tensor& positions, const Tensor& weights) {
  const int64_t old_size = x.sizes()[axis];
  const int64_t new_size = positions.sizes()[0];
  const int64_t taps = positions.sizes()[1];
  const int64_t inner = row_major_strides(x.sizes())[axis];
  const std::vector<double> weight = weights.doubles();
  Sizes sizes = x.sizes();
  sizes[axis] = new_size;
  Tensor result(DType::F64, sizes);

  const int64_t count = result.count();
  Scratch<double> values({inner});
  for (int64_t row = 0; row * inner < count; ++row) {
    double* sums = result.mutable_data<double>() + row * inner;
    std::fill_n(sums, inner, 0);
    const int64_t first_tap = row % new_size * taps;
    for (int64_t tap = first_tap; tap < first_tap + taps; ++tap) {
      const int64_t old_row = row / new_size * old_size + positions.data<int32_t>()[tap];
      load(x, old_row * inner, 1, inner, values.data());
      for (int64_t i = 0; i < inner; ++i) sums[i] += weight[tap] * values.data()[i];
    }
  }
  return result;
}

}  // namespace

void Gather::fields(Fields& f) const { f.add("axes", axes); }

Types Gather::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1 + axes.size());
  const Type& data = inputs[0];
  expect_distinct_axes(kName, axes, data);
  std::vector<Shape> shapes = {data.shape};
  for (size_t k = 0; k < axes.size(); ++k) {
    const Type& index = inputs[1 + k];
    expect_indices(kName, index);
    shapes[0][axes[k]] = 1;
    shapes.push_back(index.shape);
  }
  return {{data.dtype, broadcast_shape(shapes)}};
}

void Gather::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  gather(e.input(0), axes, Tensors(e.inputs().begin() + 1, e.inputs().end()), result);
}

void Scatter::fields(Fields& f) const {
  f.add("axes", axes);
  if (reduction) f.add("reduction", name(*reduction));
}

Types Scatter::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 2 + axes.size());
  const Type& data = inputs[0];
  const Type& updates = inputs[1];
  expect_distinct_axes(kName, axes, data);
  expect_same_dtype(kName, data, updates);
  if (reduction) expect_reducible(*reduction, data);

  bool fits = updates.rank() == data.rank();
  for (int axis = 0; fits && axis < data.rank(); ++axis) {
    fits = std::find(axes.begin(), axes.end(), axis) != axes.end() ||
           !never(at_most(updates.shape[axis], data.shape[axis]));
  }
  if (!fits) fail("{}: the updates {} do not fit {}", kName, to_string(updates), to_string(data));

  const auto broadcasts = [](const Dim& from, const Dim& to) {
    return from == 1 || may_agree(from, to);
  };
  for (auto index = inputs.begin() + 2; index != inputs.end(); ++index) {
    expect_indices(kName, *index);
    if (!std::equal(index->shape.begin(), index->shape.end(), updates.shape.begin(),
                    updates.shape.end(), broadcasts)) {
      fail("{}: the indices {} do not broadcast to the updates {}", kName, to_string(*index),
           to_string(updates));
    }
  }
  return {data};
}

void Scatter::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  const Tensor& updates = e.input(1);
  std::copy_n(e.input(0).data(), result.byte_count(), result.mutable_data());
  locate(updates.sizes(), result, axes, Tensors(e.inputs().begin() + 2, e.inputs().end()),
         [&](const int64_t* offsets, int64_t count, int64_t first) {
           for (int64_t i = 0; i < count; ++i)
             apply_update(reduction, updates, first + i, result, offsets[i]);
         });
}

void Resize::fields(Fields& f) const {
  f.add("axes", axes);
  f.add("weighted", int64_t{weighted});
}

Types Resize::infer(const Types& inputs) const {
  expect_operands(kName, inputs, table_index(*this, axes.size()));
  Type result = inputs[0];
  expect_distinct_axes(kName, axes, result);
  if (weighted && !is_float(result.dtype)) {
    fail("{} interpolates floats, but has {}", kName, to_string(result));
  }
  for (size_t k = 0; k < axes.size(); ++k) {
    const Type& positions = inputs[table_index(*this, k)];
    if (positions.dtype != DType::I32 || positions.rank() != 2) {
      fail("{} takes positions as i32[size, taps], but has {}", kName, to_string(positions));
    }
    if (weighted) {
      const Type& weights = inputs[table_index(*this, k) + 1];
      expect_same_dtype(kName, inputs[0], weights);
      if (weights.rank() != 2 || !may_agree(weights.shape[0], positions.shape[0]) ||
          !may_agree(weights.shape[1], positions.shape[1])) {
        fail("{} has the positions {}, but the weights {}", kName, to_string(positions),
             to_string(weights));
      }
    } else if (!may_agree(positions.shape[1], 1)) {
      fail("{} without weights takes one tap, but has {}", kName, to_string(positions));
    }
    result.shape[axes[k]] = positions.shape[0];
  }
  return {result};
}

void Resize::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  if (result.count() == 0) return;
  Tensor x = e.input(0);
  Tensors indices;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Tensor& positions = e.input(table_index(*this, k));
    expect_in_range(positions, axes[k], e.input(0));
    if (weighted) {
      x = weigh_taps(x, axes[k], positions, e.input(table_index(*this, k) + 1));
    } else {
      Sizes along_axis(x.rank(), 1);
      along_axis[axes[k]] = positions.count();
      indices.push_back(positions.reshaped(along_axis));
    }
  }
  if (weighted && !axes.empty()) {
    store(x.data<double>(), x.count(), result, 0);
  } else {
    gather(x, axes, indices, result);
  }
}

}  // namespace kiln
