#pragma once

#include <gtest/gtest.h>

#include <limits>
#include <string>

#include "ir/op.h"

// Runs one primitive on tensors that a test spells out.
namespace kiln::evaluation {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Tensor f32(Sizes sizes, const std::vector<double>& values);
Tensor floats(const std::vector<double>& values, DType dtype = DType::F32);
Tensor integers(DType dtype, const std::vector<int64_t>& values);
Tensor counting(Sizes sizes, DType dtype = DType::F32);  // 0, 1, 2, ...
Dim symbol(int id);

Tensor run(const Op& op, const Tensors& inputs);
// With operands of the `declared` types, whose symbols have the values in `bindings`.
Tensor run(const Op& op, const Types& declared, const Tensors& inputs, Bindings bindings);

// The same type and the same bits, except that any NaN is as good as another.
::testing::AssertionResult same(const Tensor& actual, const Tensor& expected);
::testing::AssertionResult fails_with(const std::string& words, const std::function<void()>& work);
::testing::AssertionResult rejects(const Op& op, const Types& inputs, const std::string& words);

}  // namespace kiln::evaluation
