#include "ops/reduce.h"

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

using enum DType;

using enum Reduction;

TEST(Reduce, KeepsTheReducedAxes) {
  const Tensor x = counting({2, 3, 2});
  EXPECT_TRUE(same(run(Reduce{Sum, {0, 2}}, {x}), f32({1, 3, 1}, {14, 22, 30})));
  EXPECT_TRUE(same(run(Reduce{Product, {1}}, {x}), f32({2, 1, 2}, {0, 15, 480, 693})));
  EXPECT_TRUE(same(run(Reduce{Min, {1, 2}}, {x}), f32({2, 1, 1}, {0, 6})));
  EXPECT_TRUE(same(run(Reduce{Max, {}}, {x}), x));
  EXPECT_TRUE(same(run(Reduce{Sum, {1}}, {counting({2, 1000})}), f32({2, 1}, {499500, 1499500})));
}

TEST(Reduce, RoundsOnce) {
  EXPECT_TRUE(same(run(Reduce{Sum, {0}}, {floats({0x1p24, 1, 1})}), floats({0x1p24 + 2})));
}

TEST(Reduce, NaNWins) {
  for (const Reduction reduction : {Min, Max}) {
    EXPECT_TRUE(same(run(Reduce{reduction, {0}}, {floats({1, kNaN, 2})}), floats({kNaN})));
  }
}

TEST(Reduce, NothingGivesTheIdentity) {
  const auto of_nothing = [](Reduction reduction, DType dtype) {
    return run(Reduce{reduction, {0}}, {counting({0}, dtype)});
  };
  EXPECT_TRUE(same(of_nothing(Product, F32), floats({1})));
  EXPECT_TRUE(same(of_nothing(Max, F16), floats({-kInf}, F16)));
  EXPECT_TRUE(same(of_nothing(Max, I16), integers(I16, {-32768})));
  EXPECT_TRUE(same(of_nothing(Min, U64), integers(U64, {-1})));
  EXPECT_TRUE(same(of_nothing(Min, Bool), integers(Bool, {1})));
  EXPECT_TRUE(same(of_nothing(Max, Bool), integers(Bool, {0})));
}

TEST(Reduce, RejectsWrongAxesAndTypes) {
  const Type x{F32, {2, 3}};
  EXPECT_TRUE(rejects(Reduce{Sum, {2}}, {x}, "has no axis 2"));
  EXPECT_TRUE(rejects(Reduce{Sum, {1, 1}}, {x}, "repeated"));
  EXPECT_TRUE(rejects(Reduce{Sum, {1, 0}}, {x}, "rising order"));
  EXPECT_TRUE(rejects(Reduce{Sum, {0}}, {{Bool, {2}}}, "takes numbers"));
}

}  // namespace
}  // namespace kiln::evaluation
