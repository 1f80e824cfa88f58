#include "ops/evaluation.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "ops/rules.h"

namespace kiln::evaluation {
namespace {

Tensor with_plain_nans(const Tensor& x) {
  if (!is_float(x.dtype())) return x;
  std::vector<double> values = x.doubles();
  for (double& value : values) value = std::isnan(value) ? kNaN : value;
  return Tensor::from_doubles(x.dtype(), x.sizes(), values);
}

std::string describe(const Tensor& x) {
  return to_string(x.type()) + " " + ::testing::PrintToString(x.doubles());
}

}  // namespace

Tensor f32(Sizes sizes, const std::vector<double>& values) {
  return Tensor::from_doubles(DType::F32, std::move(sizes), values);
}

Tensor floats(const std::vector<double>& values, DType dtype) {
  return Tensor::from_doubles(dtype, {std::ssize(values)}, values);
}

Tensor integers(DType dtype, const std::vector<int64_t>& values) {
  return Tensor::from_integers(dtype, {std::ssize(values)}, values);
}

Tensor counting(Sizes sizes, DType dtype) {
  std::vector<int64_t> values(element_count(sizes));
  std::iota(values.begin(), values.end(), 0);
  return Tensor::from_integers(dtype, std::move(sizes), values);
}

Dim symbol(int id) { return Dim(Symbol{id, "s" + std::to_string(id), 0, kMaxSize, true}); }

Tensor run(const Op& op, const Tensors& inputs) { return run(op, types_of(inputs), inputs, {}); }

Tensor run(const Op& op, const Types& declared, const Tensors& inputs, Bindings bindings) {
  return evaluate(op, inputs, op.infer(declared), bindings).at(0);
}

::testing::AssertionResult same(const Tensor& actual, const Tensor& expected) {
  if (same_bits(with_plain_nans(actual), with_plain_nans(expected))) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << describe(actual) << " is not " << describe(expected);
}

::testing::AssertionResult fails_with(const std::string& words, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    const std::string message = error.what();
    return ::testing::AssertionResult(message.find(words) != std::string::npos) << message;
  }
  return ::testing::AssertionFailure() << "there was no error";
}

::testing::AssertionResult rejects(const Op& op, const Types& inputs, const std::string& words) {
  return fails_with(words, [&] { op.infer(inputs); });
}

}  // namespace kiln::evaluation
