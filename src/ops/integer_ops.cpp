#include "ops/integer_ops.h"

#include <algorithm>

#include "base/error.h"
#include "ops/constant_ops.h"
#include "ops/matmul.h"
#include "ops/pointwise.h"
#include "ops/quantize.h"
#include "ops/rules.h"

namespace kiln {
namespace {

void expect_bytes(std::string_view op, const Type& x) {
  if (!is_byte(x.dtype)) fail("{} takes 8-bit values, but has {}", op, to_string(x));
}

Op plain_product(const IntegerProduct& op) { return op.conv ? Op(*op.conv) : Op(MatMul{}); }

Tensor centred(const Tensors& inputs, size_t index) {
  Tensor quants = evaluated(Cast{DType::I32}, {inputs[index]});
  if (index + 2 >= inputs.size()) return quants;
  const Tensor zero_point =
      Tensor::from_integers(DType::I32, Sizes(quants.rank(), 1), inputs[index + 2].integers());
  return evaluated(Pointwise{Fn::Sub}, {quants, zero_point});
}

}  // namespace

void IntegerProduct::fields(Fields& f) const {
  if (conv) conv->fields(f);
  f.add("result", name(result));
}

Types IntegerProduct::infer(const Types& inputs) const {
  expect_operands(kName, inputs, std::clamp<size_t>(inputs.size(), 3, 4));
  for (size_t i = 2; i < inputs.size(); ++i) {
    expect_bytes(kName, inputs[i]);
    expect_same_dtype(kName, inputs[i - 2], inputs[i]);
  }
  return plain_product(*this).infer({{result, inputs[0].shape}, {result, inputs[1].shape}});
}

void IntegerProduct::evaluate(Evaluation& e) const {
  Bindings bindings = e.bindings();
  const Tensors sums =
      kiln::evaluate(plain_product(*this), {centred(e.inputs(), 0), centred(e.inputs(), 1)},
                     {{DType::I32, e.output().type().shape}}, bindings);
  e.set_output(0, evaluated(Cast{result}, sums));
}

void QuantizeSteps::fields(Fields& f) const { f.add("may_be_nan", int64_t{may_be_nan}); }

Types QuantizeSteps::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 2);
  expect_bytes(kName, inputs[1]);
  return Quantize{}.infer({inputs[0], inputs[0], inputs[1]});
}

void QuantizeSteps::evaluate(Evaluation& e) const {
  const Tensor one = Tensor::from_doubles(DType::F32, Sizes(e.input(0).rank(), 1), {1});
  e.set_output(0, evaluated(Quantize{}, {e.input(0), one, e.input(1)}));
}

void DequantizeBytes::fields(Fields& /*f*/) const {}
Types DequantizeBytes::infer(const Types& inputs) const { return Dequantize{}.infer(inputs); }
void DequantizeBytes::evaluate(Evaluation& e) const { Dequantize{}.evaluate(e); }

void Table::fields(Fields& f) const {
  f.add("to", name(entries.dtype()));
  f.add("entries", entries.integers());
}

Types Table::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  expect_bytes(kName, inputs[0]);
  return {{entries.dtype(), inputs[0].shape}};
}

void Table::evaluate(Evaluation& e) const {
  const auto* quants = e.input(0).data<uint8_t>();
  std::transform(quants, quants + e.input(0).count(), checked_output(*this, e).mutable_data(),
                 [&](uint8_t quant) { return entries.data()[quant]; });
}

bool is_quantized_pointwise(const Node& node) {
  return node.as<QuantizeSteps>() || node.as<DequantizeBytes>() || node.as<Table>();
}

const Conv* conv_of(const Node& node) {
  const auto* product = node.as<IntegerProduct>();
  return product != nullptr && product->conv ? &*product->conv : node.as<Conv>();
}

bool slides(const Node& node) { return conv_of(node) != nullptr || node.as<Pool>(); }

}  // namespace kiln
