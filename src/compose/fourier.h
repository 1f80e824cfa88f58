#pragma once

#include "compose/expr.h"

// Discrete Fourier transforms. The last axis of a tensor holds a real part and, if its size is 2,
// an imaginary one. Results have the type of the input.
namespace kiln {

enum class Fourier : uint8_t {
  Forward,
  Inverse,
  ToHalf,    // forward, and keeps only the first length / 2 + 1 bins
  FromHalf,  // the inverse of that, whose result is real
};

// `axis` is first cut, or padded with zeros, to what a transform of so many samples takes.
Value fourier_transform(Builder& b, Value x, int axis, const Dim& samples, Fourier kind);

// Replaces `axis` with two: the frames, which start `step` apart, and their elements.
Value frames_of(Builder& b, Value x, int axis, const Dim& length, const Dim& step);

// For i from 0 to count - 1, the f64 sum over k of weights[k] * cos(2 pi k i / period).
Expr cosine_window(Builder& b, const Dim& count, const Dim& period,
                   const std::vector<double>& weights);

}  // namespace kiln
