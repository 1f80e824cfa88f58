#include <cmath>

#include "ops/evaluation.h"
#include "ops/scan.h"

namespace kiln::evaluation {
namespace {

TEST(Scan, RunsAlongItsAxis) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(same(run(Scan{Reduction::Sum, 0}, {x}), f32({2, 3}, {0, 1, 2, 3, 5, 7})));
  EXPECT_TRUE(same(run(Scan{Reduction::Product, 1}, {x}), f32({2, 3}, {0, 0, 0, 3, 12, 60})));
  EXPECT_TRUE(
      same(run(Scan{Reduction::Max, 0}, {floats({2, 1, kNaN, 3})}), floats({2, 2, kNaN, kNaN})));
}

TEST(Scan, SumsLogarithmsWithoutOverflow) {
  const Scan op{Reduction::Sum, 0, true};
  EXPECT_TRUE(
      same(run(op, {floats({-kInf, -kInf, -1000, 1000, 1000, kInf, kInf, kNaN, 0})}),
           floats({-kInf, -kInf, -1000, 1000, 1000 + std::log(2), kInf, kInf, kNaN, kNaN})));
  EXPECT_TRUE(rejects(op, {{DType::I32, {2}}}, "sum of floats"));
}

}  // namespace
}  // namespace kiln::evaluation
