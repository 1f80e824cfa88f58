#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

// Each product's sums are 0, and what follows them makes or takes a denormal.
TEST(Denormals, SurviveInWhatFollowsAProduct) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({1, 16, 12, 12});
    const Value tiny = m.scalar(DType::F32, 1e-38);
    const auto products = [&] {
      return Values{m.conv(x, m.weights({16, 16, 3, 3}), square_window(3, 1, 1), 1),
                    m.conv(x, m.weights({16, 1, 3, 3}), square_window(3, 1, 1), 16),
                    m.matmul(x, m.weights({12, 12}))};
    };
    Values results;
    for (const Fn fn : {Fn::Max, Fn::Add}) {
      for (const Value y : products()) results.push_back(m.pointwise(fn, {y, tiny}));
    }
    for (const Value y : products()) {
      const Value score = m.pointwise(Fn::Add, {y, m.scalar(DType::F32, -90)});
      results.push_back(m.pointwise(Fn::Log, {m.pointwise(Fn::Sigmoid, {score})}));
    }
    return results;
  };
  const Tensors zeros{
      Tensor::from_doubles(DType::F32, {1, 16, 12, 12}, std::vector(16 * 144, 0.0))};
  expect_on(full_precision_targets(), recipe, {{zeros, Model(recipe).run_ref(zeros)}});
}

TEST(Denormals, SurvivePoolsAndReductions) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.pointwise(Fn::Mul, {m.input({1, 16, 64, 64}), m.scalar(DType::F32, 1e-39)});
    return Values{m.pool(Reduction::Max, x, square_window(2)),
                  m.pool(Reduction::Sum, x, square_window(2)), m.reduce(Reduction::Sum, x, {1})};
  };
  expect_on(full_precision_targets(), recipe, random_examples(recipe, {{}}));
}

}  // namespace
}  // namespace kiln::testing
