#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "ir/tensor.h"

// Seeded tensors, and their comparison.
namespace kiln::testing {

// Floats lie in [-1, 1), integers in [-100, 100] or from 0 if unsigned, and half of Bools are true.
inline Tensor random_tensor(DType dtype, const Sizes& sizes, uint32_t seed) {
  std::mt19937 generator(seed);
  std::vector<double> values(element_count(sizes));
  for (double& value : values) {
    value = static_cast<double>(generator()) / 0x1p31 - 1;
    if (dtype == DType::Bool) value = value < 0 ? 0 : 1;
    if (is_integer(dtype)) value = std::round(100 * (is_signed(dtype) ? value : std::abs(value)));
  }
  return Tensor::from_doubles(dtype, sizes, values);
}

// Finite floats may differ by `tolerance` times the largest finite expected magnitude. Types, NaNs,
// infinities and all other elements must be the same.
inline ::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                           double tolerance = 1e-5) {
  if (actual.type() != expected.type()) {
    return ::testing::AssertionFailure()
           << "got " << to_string(actual.type()) << ", not " << to_string(expected.type());
  }
  const std::vector<double> got = actual.doubles();
  const std::vector<double> wanted = expected.doubles();
  double largest = 0;
  for (const double value : wanted) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const double allowed = is_float(expected.dtype()) ? tolerance * largest : 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::abs(got[i] - wanted[i]) <= allowed) continue;
    return ::testing::AssertionFailure() << "element " << i << " of " << to_string(actual.type())
                                         << " is " << got[i] << ", not " << wanted[i];
  }
  if (!is_float(expected.dtype()) && !same_bits(actual, expected)) {
    return ::testing::AssertionFailure() << "large integers differ in their last bits";
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult is_close(const Tensors& actual, const Tensors& expected,
                                           double tolerance = 1e-5) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " results, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    auto result = is_close(actual[i], expected[i], tolerance);
    if (!result) return result << " (result " << i << ")";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace kiln::testing
