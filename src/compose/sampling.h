#pragma once

#include "compose/expr.h"
#include "compose/resize.h"

// Reading a tensor between its elements, at coordinates that other tensors give.
namespace kiln {

// What a tap outside the data reads.
enum class Outside : uint8_t {
  Zero,
  Edge,
  MirrorAtCentres,  // c b | a b c | b a
  MirrorAtEdges,    // b a | a b c | c b
};

struct Sampling {
  Filter filter;  // any but Area
  Outside outside;
  Fn combine = Fn::Add;  // of the weighted taps
};

// The interpolated elements of `x`, with a coordinate for each of `axes`, in elements. These have
// the rank of `x`, and broadcast as the indices of a Gather do. No float coordinate fails the run;
// an integer one is a plain index. Unless the filter is Nearest, the result has their float type.
Expr sample(const Expr& x, const Axes& axes, const std::vector<Expr>& coordinates,
            const Sampling& how);

}  // namespace kiln
