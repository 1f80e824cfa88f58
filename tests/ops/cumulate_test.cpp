#include "ops/cumulate.h"

#include <cmath>

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

TEST(Cumulate, RunsAlongItsAxis) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(same(run(Cumulate{Reduction::Sum, 0}, {x}), f32({2, 3}, {0, 1, 2, 3, 5, 7})));
  EXPECT_TRUE(same(run(Cumulate{Reduction::Product, 1}, {x}), f32({2, 3}, {0, 0, 0, 3, 12, 60})));
  EXPECT_TRUE(same(run(Cumulate{Reduction::Max, 0}, {floats({2, 1, kNaN, 3})}),
                   floats({2, 2, kNaN, kNaN})));
}

TEST(Cumulate, SumsLogarithmsWithoutOverflow) {
  const Cumulate op{Reduction::Sum, 0, true};
  EXPECT_TRUE(
      same(run(op, {floats({-kInf, -kInf, -1000, 1000, 1000, kInf, kInf, kNaN, 0})}),
           floats({-kInf, -kInf, -1000, 1000, 1000 + std::log(2), kInf, kInf, kNaN, kNaN})));
  EXPECT_TRUE(rejects(op, {{DType::I32, {2}}}, "sum of floats"));
}

}  // namespace
}  // namespace kiln::evaluation
