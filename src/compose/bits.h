#pragma once

#include "compose/expr.h"

// Integers as strings of bits, with the low bits first.
namespace kiln {

Expr bitcast(const Expr& x, DType to);
Expr shift_left(const Expr& x, const Expr::Operand& count);
Expr shift_right(const Expr& x, const Expr::Operand& count);

// Joins the `from`-bit numbers along `axis` into one string, which zeros continue, and cuts `count`
// u64 numbers of `to` bits from it. The string must reach into the last of them.
Expr regroup_bits(const Expr& x, int axis, int from, int to, const Dim& count);

// Splits each byte of the last axis into quantised values of 1, 2, 4 or 8 bits, as u8. Of each
// `run` bytes, the result has first all the lowest quantised values, then all the next ones.
Expr split_bytes(const Expr& bytes, int width, int64_t run = 1);

}  // namespace kiln
