#pragma once

#include <span>

#include "targets/cpu/code/val.h"
#include "targets/cpu/machine.h"

// Instructions on elements that are narrower than a lane. Vectors may have any multiple of 16
// bytes, and each function gives the same integers on every machine.
namespace kiln::cpu {

// The bytes of `x` as elements of another size.
Val regrouped(Val x, DType to);

// Adds to each lane of `sums` the products of the two or four elements of `left` and `right` that
// lie in that lane. They are both i16, both bf16, or else u8 or i8 by i8. Nothing saturates.
Val dot_product(const Machine& machine, Val sums, Val left, Val right);

// The i16 sum of each two neighbouring products of u8 by i8, which must fit.
Val byte_pair_products(const Machine& machine, Val left, Val right);

// As widen(), but as quickly as the machine can. A NaN may lose its payload.
Val to_f32(const Machine& machine, Val x);

// Rounds f32 to nearest even, on a machine that has_bf16(). A denormal may become zero.
Val to_bf16(Val x);

// For each byte of `indices`, the one of the 16 `entries` that its low four bits name, or 0 if its
// top bit is set.
Val shuffle_bytes(const Machine& machine, Val entries, Val indices);

// The entries that one register of i32 `indices` names. Their number is a power of two, and at
// least that of the lanes.
Val look_up(const Machine& machine, std::span<const float> entries, Val indices);

}  // namespace kiln::cpu
