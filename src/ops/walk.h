#pragma once

#include <cstdint>
#include <vector>

#include "ir/tensor.h"

namespace kiln {

// Where an operand keeps each element of a box: element i is at offset + sum(i * strides).
struct Placement {
  Sizes strides;
  int64_t offset = 0;
};

Placement dense(const Sizes& sizes);
Placement broadcasting(const Sizes& sizes);  // dense, but an axis of size 1 repeats its element

// Visits a box in row-major order, a row at a time, in several operands at once. Axes that are
// contiguous in every operand count as one, so that rows are long.
//
//   for (Walk walk(sizes, {from, to}); !walk.done(); walk.next()) ...
class Walk {
 public:
  Walk(const Sizes& sizes, const std::vector<Placement>& operands, int64_t longest_row = kMaxSize);

  bool done() const { return done_; }
  void next();

  int64_t length() const { return length_; }
  int64_t offset(size_t operand) const { return offsets_[operand]; }
  int64_t stride(size_t operand) const { return axes_.front().strides[operand]; }

 private:
  struct Axis {
    int64_t size;
    Sizes strides;  // by operand
    int64_t position = 0;
  };

  void add_outer_axis(int64_t size, Sizes strides);
  void move(Axis& axis, int64_t steps);

  std::vector<Axis> axes_;  // innermost first
  Sizes offsets_;
  int64_t longest_row_;
  int64_t length_ = 0;
  bool done_ = false;
};

// Copies a box of `sizes` between two tensors of one dtype.
void copy_box(const Sizes& sizes, const Tensor& from, const Placement& source, Tensor& to,
              const Placement& target);

// Copies the elements of `from` at `count` offsets to consecutive elements of `to`.
void copy_picked(const Tensor& from, const int64_t* offsets, int64_t count, Tensor& to,
                 int64_t to_offset);

}  // namespace kiln
