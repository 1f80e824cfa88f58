#include "ops/constant.h"

#include <numeric>

#include "base/error.h"
#include "ops/rules.h"
#include "ops/wide.h"

namespace kiln {
namespace {

constexpr int64_t kMaxPrinted = 16;

// The shortest text that reads back as the same value.
std::string spell_element(const Tensor& tensor, int64_t offset) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::F64) return format("{}", element<double>(tensor, offset));
  if (is_float(dtype)) return format("{}", static_cast<float>(element<double>(tensor, offset)));
  if (is_signed(dtype)) return format("{}", element<int64_t>(tensor, offset));
  return format("{}", element<uint64_t>(tensor, offset));
}

}  // namespace

void Constant::fields(Fields& f) const {
  f.add("type", to_string(value.type()));
  if (value.count() > kMaxPrinted) return;
  Sizes offsets(value.count());
  std::iota(offsets.begin(), offsets.end(), 0);
  f.add("values",
        format("[{}]", join(offsets, [&](int64_t i) { return spell_element(value, i); })));
}

Types Constant::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 0);
  return {value.type()};
}

void Constant::evaluate(Evaluation& e) const { e.set_output(0, value); }

void DimTensor::fields(Fields& f) const {
  f.add("type", to_string(Type{dtype, to_shape(sizes)}));
  f.add("values", elements);
}

Types DimTensor::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 0);
  if (element_count(sizes) != elements.size()) {
    fail("{}: {} elements do not fill the shape {}", kName, elements.size(), to_string(sizes));
  }
  return {{dtype, to_shape(sizes)}};
}

void DimTensor::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  for (size_t i = 0; i < elements.size(); ++i) {
    const int64_t value = e.size(elements[i]);
    store(&value, 1, result, static_cast<int64_t>(i));
  }
}

void Iota::fields(Fields& f) const { f.add("count", count); }

Types Iota::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 0);
  expect_not_negative(kName, "shape", {count});
  return {{DType::I64, {count}}};
}

void Iota::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(Iota{e.size(count)}, e);
  auto* data = result.mutable_data<int64_t>();
  std::iota(data, data + result.count(), int64_t{0});
}

void Bind::fields(Fields& f) const { f.add("symbols", symbols); }

Types Bind::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  const Type& x = inputs[0];
  if (is_float(x.dtype)) fail("sizes must be integers, but are {}", to_string(x));
  if (!may_agree(element_count(x.shape), std::ssize(symbols))) {
    fail("{} sizes are needed, but they are given as {}", symbols.size(), to_string(x));
  }
  for (const Dim& symbol : symbols) {
    if (symbol.as_symbol() == nullptr) fail("{}: {} is no symbol", kName, to_string(symbol));
  }
  return {};
}

void Bind::evaluate(Evaluation& e) const {
  infer(types_of(e.inputs()));
  const std::vector<int64_t> values = e.input(0).integers();
  for (size_t i = 0; i < symbols.size(); ++i) e.bind(symbols[i], values[i]);
}

const Tensor* constant_of(Value value) {
  const auto* constant = value.made_by<Constant>();
  return constant != nullptr ? &constant->value : nullptr;
}

std::optional<double> scalar_of(Value value) {
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || tensor->count() != 1) return std::nullopt;
  return element<double>(*tensor, 0);
}

}  // namespace kiln
