#include "ops/walk.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace kiln {
namespace {

constexpr int64_t kStrip = 64;

// Calls `work` with the element size as a compile-time constant, so that its memcpy is one move.
template <class Work>
void with_element_size(DType dtype, Work work) {
  switch (size_of(dtype)) {
    case 1: return work(std::integral_constant<int64_t, 1>());
    case 2: return work(std::integral_constant<int64_t, 2>());
    case 4: return work(std::integral_constant<int64_t, 4>());
    default: return work(std::integral_constant<int64_t, 8>());
  }
}

void copy_rows(Walk walk, const Tensor& from, Tensor& to) {
  with_element_size(from.dtype(), [&](auto size) {
    for (; !walk.done(); walk.next()) {
      const std::byte* source = from.data() + walk.offset(0) * size;
      std::byte* target = to.mutable_data() + walk.offset(1) * size;
      const int64_t source_step = walk.stride(0) * size;
      const int64_t target_step = walk.stride(1) * size;
      const int64_t length = walk.length();
      if (source_step == size && target_step == size) {
        std::memcpy(target, source, length * size);
        continue;
      }
      for (int64_t i = 0; i < length; ++i) {
        std::memcpy(target + i * target_step, source + i * source_step, size);
      }
    }
  });
}

}  // namespace

Placement dense(const Sizes& sizes) { return {row_major_strides(sizes)}; }

Placement broadcasting(const Sizes& sizes) {
  Placement placement = dense(sizes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) placement.strides[axis] = 0;
  }
  return placement;
}

Walk::Walk(const Sizes& sizes, const std::vector<Placement>& operands, int64_t longest_row)
    : longest_row_(longest_row), done_(element_count(sizes) == 0) {
  if (done_) return;
  for (const Placement& operand : operands) offsets_.push_back(operand.offset);
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis] == 1) continue;
    Sizes strides(operands.size());
    for (size_t k = 0; k < operands.size(); ++k) strides[k] = operands[k].strides[axis];
    add_outer_axis(sizes[axis], std::move(strides));
  }
  if (axes_.empty()) axes_.push_back({1, Sizes(operands.size(), 0)});
  length_ = std::min(axes_.front().size, longest_row_);
}

void Walk::add_outer_axis(int64_t size, Sizes strides) {
  bool continues = !axes_.empty();
  for (size_t k = 0; continues && k < strides.size(); ++k) {
    continues = strides[k] == axes_.back().strides[k] * axes_.back().size;
  }
  if (continues) {
    axes_.back().size *= size;
  } else {
    axes_.push_back({size, std::move(strides)});
  }
}

void Walk::move(Axis& axis, int64_t steps) {
  axis.position += steps;
  for (size_t k = 0; k < offsets_.size(); ++k) offsets_[k] += steps * axis.strides[k];
}

void Walk::next() {
  int64_t steps = length_;
  for (Axis& axis : axes_) {
    if (axis.position + steps < axis.size) {
      move(axis, steps);
      length_ = std::min(axes_.front().size - axes_.front().position, longest_row_);
      return;
    }
    move(axis, -axis.position);
    steps = 1;
  }
  done_ = true;
}

void copy_box(const Sizes& sizes, const Tensor& from, const Placement& source, Tensor& to,
              const Placement& target) {
  if (element_count(sizes) == 0) return;
  if (sizes.empty() || std::abs(source.strides.back()) < kStrip) {
    return copy_rows(Walk(sizes, {source, target}), from, to);
  }
  // A transposing copy touches a cache line for each element of a row. Narrow strips, with their
  // rows taken in the source's order, use up those lines while they are still in the cache.
  Axes order = all_axes(static_cast<int>(sizes.size()));
  std::sort(order.begin(), order.end() - 1, [&](int a, int b) {
    return std::abs(source.strides[a]) > std::abs(source.strides[b]);
  });
  Sizes strip = permuted(sizes, order);
  for (int64_t first = 0; first < sizes.back(); first += kStrip) {
    strip.back() = std::min(kStrip, sizes.back() - first);
    const auto shifted = [&](const Placement& whole) {
      return Placement{permuted(whole.strides, order), whole.offset + first * whole.strides.back()};
    };
    copy_rows(Walk(strip, {shifted(source), shifted(target)}), from, to);
  }
}

void copy_picked(const Tensor& from, const int64_t* offsets, int64_t count, Tensor& to,
                 int64_t to_offset) {
  with_element_size(from.dtype(), [&](auto size) {
    const std::byte* source = from.data();
    std::byte* target = to.mutable_data() + to_offset * size;
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(target + i * size, source + offsets[i] * size, size);
    }
  });
}

}  // namespace kiln
