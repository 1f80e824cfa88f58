#pragma once

#include "passes/rewrite.h"

// The rules that hold for every target, a file to a family.
//
// They come to an end because each one removes an operation, shortens a chain, makes an operation
// or a constant simpler, or moves a view toward the outputs, and none does the reverse.
//
// A rule may change a result only by rounding that is small beside that result or, after a sum of
// products that rounds anyway, beside the terms of that sum.
namespace kiln::rules {

Rules shapes();   // reshapes, transposes and broadcasts
Rules parts();    // slices, concatenations and gathers
Rules algebra();  // identities of pointwise functions and casts
Rules linear();   // scales, biases and padding that go into convolutions, products and pools
Rules affine();   // float arithmetic with constants, which may round differently
Rules idioms();   // functions that a model spells out, and that have a better formula
Rules sinking();  // views that move below the operations that use them

}  // namespace kiln::rules
