#pragma once

#include <string_view>

#include "ops/builder.h"

// Changes of shape that both importers need.
namespace kiln {

// These accept axes that count from the end, and throw for one that is out of range or repeated.
int resolve_axis(int64_t axis, int rank);
Axes resolve_axes(const Sizes& axes, int rank);  // keeps their order

Axes axis_range(int begin, int end);
Axes unit_axes(Builder& b, Value x);               // those of size 1, on which it specialises
Shape sizes_between(Value x, int begin, int end);  // throws if `x` lacks those axes

// The elements of a small integer tensor. It specialises on their number, if that varies.
Shape elements_of(Builder& b, Value x);
Dim only_element_of(Builder& b, Value x);

// `yes` where the condition holds, and otherwise `no`. It specialises where the inputs settle the
// condition, which keeps sizes simple; one that depends on data is left to each run.
Dim choose(Builder& b, const Condition& condition, bool guess, const Dim& yes, const Dim& no);

// The message reads "`what` [2, -3] ...".
void require_non_negative(Builder& b, std::string_view what, const Shape& sizes);
void require_shape(Builder& b, std::string_view what, Value x, const Shape& shape);

// `x` as a matrix whose rows are the axes before `axis`.
Value flatten(Builder& b, Value x, int axis);
Value as_vector(Builder& b, Value x);
Value as_scalar(Builder& b, Value x);  // `x` has one element
Value squeeze(Builder& b, Value x, const Axes& axes);
Value unsqueeze(Builder& b, Value x, const Axes& axes);  // axes of the result

// `x` with axes of size 1 around its own, which then start at `axis` of `rank`.
Value place_at(Builder& b, Value x, int axis, int rank);

// A reshape in which one size may be -1, and stands for whatever is left.
Value reshape_inferring(Builder& b, Value x, Shape shape);

// Broadcasts `x` and `shape` against each other.
Value expand(Builder& b, Value x, Shape shape);
// Checks that `x` broadcasts to `shape`, and leaves as much of that as it can to pointwise ops.
Value fit_to(Builder& b, Value x, const Shape& shape);
Value fill(Builder& b, Value scalar, const Shape& shape);
Value tile(Builder& b, Value x, const Shape& repeats);

}  // namespace kiln
