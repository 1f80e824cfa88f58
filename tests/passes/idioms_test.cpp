#include <cmath>

#include "passes/simplified.h"

namespace kiln::testing {
namespace {

// log(sum(exp(x - peak))) over axis 1.
Value log_of_sum(Model& m, Value x, Value peak) {
  const Value powers = m.pointwise(Fn::Exp, {m.pointwise(Fn::Sub, {x, peak})});
  return m.pointwise(Fn::Log, {m.reduce(Reduction::Sum, powers, {1})});
}

Value shifted_by_maximum(Model& m, Value x) {
  return log_of_sum(m, x, m.reduce(Reduction::Max, x, {1}));
}

TEST(Idioms, KeepsSmallLogProbabilities) {
  EXPECT_NE(simplified({"n", 3}, shifted_by_maximum).find("log1p"), std::string::npos);

  const Model model([](Model& m) { return Values{shifted_by_maximum(m, m.input({1, 2}))}; });
  simplify(model.graph());
  const Tensors results = model.run_ref({Tensor::from_doubles(DType::F32, {1, 2}, {5, -25})});
  EXPECT_NEAR(results[0].doubles()[0] / std::exp(-30.0), 1, 1e-5);
}

TEST(Idioms, LeavesOtherShiftsAlone) {
  const auto shifted_by = [](Reduction reduction, int axis) {
    return simplified({"n", 3}, [&](Model& m, Value x) {
      return log_of_sum(m, x, m.reduce(reduction, x, {axis}));
    });
  };
  EXPECT_EQ(shifted_by(Reduction::Min, 1).find("log1p"), std::string::npos);
  EXPECT_EQ(shifted_by(Reduction::Max, 0).find("log1p"), std::string::npos);
}

}  // namespace
}  // namespace kiln::testing
