#pragma once

#include <limits>

#include "ir/print.h"
#include "ops/constant.h"
#include "ops/movement.h"
#include "passes/simplify.h"
#include "support/model.h"

namespace kiln::testing {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Puts NaN, infinities and zeros at the start of each float input, and extremes in integer ones.
inline Tensors with_special_values(Tensors inputs) {
  for (Tensor& input : inputs) {
    std::vector<double> values = input.doubles();
    const std::vector<double> special = {kNaN, kInf, -kInf, -0.0, 0.0};
    std::copy_n(special.begin(), std::min(special.size(), values.size()), values.begin());
    input = Tensor::from_doubles(input.dtype(), input.sizes(), values);
  }
  return inputs;
}

// Simplifies the recipe's graph, checks it against the original, and returns its outline. Inputs
// may have the sizes "n" and "k".
inline std::string simplified(const Recipe& recipe, double tolerance = 1e-5) {
  const Model original(recipe);
  const Model model(recipe);
  simplify(model.graph());
  verify(model.graph());
  SCOPED_TRACE(to_text(model.graph()));
  EXPECT_EQ(types_of(model.graph().outputs()), types_of(original.graph().outputs()));
  EXPECT_EQ(simplify(model.graph()), 0) << "no fixpoint";
  for (const SymbolValues& symbols : {SymbolValues{{"n", 6}, {"k", 6}}, {{"n", 9}, {"k", 9}}}) {
    const Tensors plain = original.random_inputs(symbols);
    for (const Tensors& inputs : {plain, with_special_values(plain)}) {
      EXPECT_TRUE(is_close(model.run_ref(inputs), original.run_ref(inputs), tolerance));
    }
  }
  return outline(model.graph());
}

// The same for a function of one input.
inline std::string simplified(const std::vector<InputSize>& sizes,
                              const std::function<Value(Model&, Value)>& function,
                              DType dtype = DType::F32) {
  return simplified([&](Model& m) { return Values{function(m, m.input(sizes, dtype))}; });
}

// What a function of one row, with one element for a result, gives once it is simplified.
inline double simplified_at(const std::vector<double>& row,
                            const std::function<Value(Model&, Value)>& function) {
  const int64_t length = std::ssize(row);
  const Model model([&](Model& m) { return Values{function(m, m.input({1, length}))}; });
  simplify(model.graph());
  return model.run_ref({Tensor::from_doubles(DType::F32, {1, length}, row)})[0].doubles().at(0);
}

inline Value with(Model& m, Fn fn, Value x, double constant) {
  return m.pointwise(fn, {x, m.scalar(x.dtype(), constant)});
}

// A 3x3 convolution that keeps the size.
inline Value conv3(Model& m, Value x, int64_t channels) {
  return m.conv(x, m.weights({channels, x.dim(1).constant(), 3, 3}), square_window(3, 1, 1), 1);
}

}  // namespace kiln::testing
