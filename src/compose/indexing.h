#pragma once

#include "compose/expr.h"

// Operations that pick elements by position.
namespace kiln {

// 0, 1, ..., count - 1 along `axis`, with size 1 on the other axes.
Expr positions(Builder& b, const Dim& count, int axis, int rank, DType dtype = DType::I64);

// What a backward slice does if it starts before the first element.
enum class EarlyStart : uint8_t { TakesNothing, MovesToFirst };

// x[start:end:step] on one axis, as in Python: a negative bound counts from the end, and both are
// clamped.
Value slice_between(Builder& b, Value x, int axis, const Dim& start, const Dim& end, int64_t step,
                    EarlyStart early = EarlyStart::TakesNothing);

// Consecutive parts, whose sizes must add up to that of the axis.
Values split(Builder& b, Value x, int axis, const Shape& sizes);

// As numpy's take and take_along_axis. In the latter, `indices` may be smaller on the other axes.
Value take(Builder& b, Value x, Value indices, int axis);
Value take_along(Builder& b, Value x, Value indices, int axis);

// The last axis of `indices` holds a position on as many axes of `x`, which follow the
// `batch_rank` leading axes that the two share. Each position stands for a slice of `x`.
Value gather_nd(Builder& b, Value x, Value indices, int batch_rank = 0);

// `x` with `updates` put where take_along and gather_nd would read them, or combined with what is
// there. Of updates to one place, the last wins.
Value scatter_along(Builder& b, Value x, Value indices, Value updates, int axis,
                    std::optional<Reduction> reduction = {});
Value scatter_nd(Builder& b, Value x, Value indices, Value updates,
                 std::optional<Reduction> reduction = {});

Value reverse(Builder& b, Value x, int axis);
// For each position along `batch_axis`, reverses as many leading elements of `axis` as the vector
// `lengths` says.
Value reverse_prefixes(Builder& b, Value x, Value lengths, int batch_axis, int axis);

struct ScanMode {
  bool exclusive = false;      // an element is left out of its own total
  bool reverse = false;        // the totals run from the end
  bool of_logarithms = false;  // see Scan
};

// Running totals along `axis`.
Value cumulate(Builder& b, Reduction reduction, Value x, int axis, ScanMode scan = {});

enum class Border : uint8_t {
  Constant,
  Edge,     // a a | a b c | c c
  Reflect,  // c b | a b c | b a
  Mirror,   // b a | a b c | c b
  Wrap,     // b c | a b c | a b
};

// A negative amount removes elements, which a border then cannot repeat. `fill` is the scalar for
// Constant.
Value pad_or_crop(Builder& b, Value x, const Shape& before, const Shape& after, Border border,
                  Value fill);

// start, start + step, ..., up to but not including `limit`. These are scalars of one type.
// For floats, `precision` is the type in which their number is worked out.
Value range(Builder& b, Value start, Value limit, Value step, DType precision = DType::F64);

}  // namespace kiln
