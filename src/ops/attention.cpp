#include "ops/attention.h"

#include "base/format.h"
#include "ops/constant_ops.h"
#include "ops/matmul.h"
#include "ops/pointwise.h"
#include "ops/reduce.h"

namespace kiln {

void Attention::fields(Fields& f) const {
  f.add("scale", format("{}", scale));
  f.add("zeroes_nan", zeroes_nan ? 1 : 0);
}

Types Attention::infer(const Types& inputs) const {
  return MatMul().infer({MatMul().infer({inputs[0], inputs[1]})[0], inputs[2]});
}

void Attention::evaluate(Evaluation& e) const {
  const int rank = e.input(0).rank();
  const auto number = [&](double value) {
    return Tensor::from_doubles(DType::F32, Sizes(rank, 1), {value});
  };
  Tensor x =
      evaluated(Pointwise{Fn::Mul}, {evaluated(MatMul{}, {e.input(0), e.input(1)}), number(scale)});
  if (e.inputs().size() > 3) x = evaluated(Pointwise{Fn::Add}, {x, e.input(3)});
  x = evaluated(
      Pointwise{Fn::Exp},
      {evaluated(Pointwise{Fn::Sub}, {x, evaluated(Reduce{Reduction::Max, {rank - 1}}, {x})})});
  x = evaluated(Pointwise{Fn::Div}, {x, evaluated(Reduce{Reduction::Sum, {rank - 1}}, {x})});
  if (zeroes_nan)
    x = evaluated(Pointwise{Fn::Select}, {evaluated(Pointwise{Fn::Equal}, {x, x}), x, number(0)});
  e.set_output(0, evaluated(MatMul{}, {x, e.input(2)}));
}

}  // namespace kiln
