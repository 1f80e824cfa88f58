#include "ops/pointwise.h"

#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

using enum DType;

Tensor compute(Fn fn, const Tensors& operands) { return run(Pointwise{fn}, operands); }

TEST(Pointwise, BroadcastsAxesOfSizeOne) {
  EXPECT_TRUE(same(compute(Fn::Sub, {f32({2, 1}, {10, 20}), f32({1, 3}, {1, 2, 3})}),
                   f32({2, 3}, {9, 8, 7, 19, 18, 17})));
  EXPECT_TRUE(same(compute(Fn::Div, {f32({}, {3}), f32({}, {4})}), f32({}, {0.75})));
  EXPECT_TRUE(same(compute(Fn::Add, {f32({0, 1}, {}), counting({1, 3})}), f32({0, 3}, {})));
}

TEST(Pointwise, CoversRowsLongerThanAChunk) {
  const auto sums = compute(Fn::Add, {counting({2, 700}), f32({2, 1}, {0, -700})}).integers();
  for (int i = 0; i < 1400; ++i) ASSERT_EQ(sums[i], i % 700);
}

TEST(Pointwise, FloatFunctions) {
  struct Case {
    Fn fn;
    double x;
    double y;
  };
  const double pi = 3.141592653589793;
  const double ln2 = 0.6931471805599453;
  const std::vector<Case> cases = {{Fn::Neg, 2, -2},
                                   {Fn::Abs, -2, 2},
                                   {Fn::Floor, -1.5, -2},
                                   {Fn::Ceil, -1.5, -1},
                                   {Fn::Sqrt, 9, 3},
                                   {Fn::Exp, ln2, 2},
                                   {Fn::Expm1, ln2, 1},
                                   {Fn::Log, 2, ln2},
                                   {Fn::Log1p, 1, ln2},
                                   {Fn::Sigmoid, ln2, 2. / 3},
                                   {Fn::Sigmoid, -ln2, 1. / 3},
                                   {Fn::Sigmoid, -kInf, 0},
                                   {Fn::Tanh, ln2, 0.6},
                                   {Fn::Erf, 1, 0.8427007929497149},
                                   {Fn::Sin, pi / 6, 0.5},
                                   {Fn::Cos, pi / 3, 0.5},
                                   {Fn::Tan, pi / 4, 1},
                                   {Fn::Asin, 0.5, pi / 6},
                                   {Fn::Acos, 0.5, pi / 3},
                                   {Fn::Atan, 1, pi / 4},
                                   {Fn::Sinh, ln2, 0.75},
                                   {Fn::Cosh, ln2, 1.25},
                                   {Fn::Asinh, 0.75, ln2},
                                   {Fn::Acosh, 1.25, ln2},
                                   {Fn::Atanh, 0.6, ln2}};
  for (const auto& [fn, x, y] : cases) {
    EXPECT_DOUBLE_EQ(compute(fn, {floats({x}, F64)}).doubles()[0], y) << name(fn);
  }
  EXPECT_TRUE(same(compute(Fn::Round, {floats({0.5, 1.5, 2.5, -0.5})}), floats({0, 2, 2, -0.0})));
  EXPECT_TRUE(same(compute(Fn::Rem, {floats({-7, 7}), floats({3, -3})}), floats({-1, 1})));
  EXPECT_TRUE(same(compute(Fn::Pow, {floats({-2, -2}), floats({3, 0.5})}), floats({-8, kNaN})));
  EXPECT_TRUE(same(compute(Fn::Atan2, {floats({1}), floats({0})}), floats({pi / 2})));
}

TEST(Pointwise, NaNWinsMinAndMaxAndFailsComparisons) {
  const Tensors operands = {floats({kNaN, 1, 1, 2}), floats({1, kNaN, 2, 2})};
  EXPECT_TRUE(same(compute(Fn::Min, operands), floats({kNaN, kNaN, 1, 2})));
  EXPECT_TRUE(same(compute(Fn::Max, operands), floats({kNaN, kNaN, 2, 2})));
  EXPECT_TRUE(same(compute(Fn::Equal, operands), integers(Bool, {0, 0, 0, 1})));
  EXPECT_TRUE(same(compute(Fn::Less, operands), integers(Bool, {0, 0, 1, 0})));
  EXPECT_TRUE(same(compute(Fn::LessEqual, operands), integers(Bool, {0, 0, 1, 1})));
}

TEST(Pointwise, IntegersWrapAndNeverTrap) {
  const Tensors operands = {integers(I64, {-7, 7, INT64_MIN}), integers(I64, {2, 0, -1})};
  EXPECT_TRUE(same(compute(Fn::Div, operands), integers(I64, {-3, 0, INT64_MIN})));
  EXPECT_TRUE(same(compute(Fn::Rem, operands), integers(I64, {-1, 0, 0})));
  EXPECT_TRUE(same(compute(Fn::Add, operands), integers(I64, {-5, 7, INT64_MAX})));
  EXPECT_TRUE(same(compute(Fn::Sub, operands), integers(I64, {-9, 7, INT64_MIN + 1})));
  EXPECT_TRUE(same(compute(Fn::Abs, {integers(I8, {-128, -3, 3})}), integers(I8, {-128, 3, 3})));
  EXPECT_TRUE(same(compute(Fn::Mul, {integers(U8, {20}), integers(U8, {13})}), integers(U8, {4})));
}

TEST(Pointwise, LargeUnsignedIntegersAreNotNegative) {
  const Tensors operands = {integers(U64, {-1, 5}), integers(U64, {2, -1})};
  EXPECT_TRUE(same(compute(Fn::Div, operands), integers(U64, {INT64_MAX, 0})));
  EXPECT_TRUE(same(compute(Fn::Less, operands), integers(Bool, {0, 1})));
}

TEST(Pointwise, BitsAndLogic) {
  const Tensors operands = {integers(U8, {12}), integers(U8, {10})};
  EXPECT_TRUE(same(compute(Fn::And, operands), integers(U8, {8})));
  EXPECT_TRUE(same(compute(Fn::Or, operands), integers(U8, {14})));
  EXPECT_TRUE(same(compute(Fn::Xor, operands), integers(U8, {6})));
  EXPECT_TRUE(same(compute(Fn::Not, {operands[0]}), integers(U8, {243})));
  EXPECT_TRUE(same(compute(Fn::Not, {integers(Bool, {0, 1})}), integers(Bool, {1, 0})));

  const Tensors shifts = {integers(I8, {-6, -6, 6, 6, 65}), integers(I8, {1, 8, 65, -1, 1})};
  EXPECT_TRUE(same(compute(Fn::ShiftLeft, shifts), integers(I8, {-12, 0, 0, 0, -126})));
  EXPECT_TRUE(same(compute(Fn::ShiftRight, shifts), integers(I8, {-3, -1, 0, 0, 32})));
}

TEST(Pointwise, SelectKeepsEveryBit) {
  EXPECT_TRUE(same(compute(Fn::Select, {integers(Bool, {1, 0}), integers(I64, {INT64_MAX - 1}),
                                        integers(I64, {3, 4})}),
                   integers(I64, {INT64_MAX - 1, 4})));
}

TEST(Pointwise, PrefersAConstantSize) {
  EXPECT_EQ(broadcast_shape({{symbol(0), 1, symbol(0)}, {4, symbol(1), symbol(1)}}),
            (Shape{4, symbol(1), symbol(0)}));
}

TEST(Pointwise, RejectsWrongOperands) {
  const Type x{F32, {2}};
  EXPECT_TRUE(rejects(Pointwise{Fn::Add}, {x}, "add takes 2 operands"));
  EXPECT_TRUE(rejects(Pointwise{Fn::Add}, {x, {I32, {2}}}, "one element type"));
  EXPECT_TRUE(rejects(Pointwise{Fn::Add}, {x, {F32, {3}}}, "differ on axis 0"));
  EXPECT_TRUE(rejects(Pointwise{Fn::Add}, {x, {F32, {}}}, "ranks differ"));
  EXPECT_TRUE(rejects(Pointwise{Fn::Exp}, {{I32, {2}}}, "takes floats"));
  EXPECT_TRUE(rejects(Pointwise{Fn::Neg}, {{Bool, {2}}}, "takes numbers"));
  EXPECT_TRUE(rejects(Pointwise{Fn::And}, {x, x}, "integers or booleans"));
  EXPECT_TRUE(rejects(Pointwise{Fn::Select}, {x, x, x}, "boolean condition"));
}

TEST(Pointwise, FailsIfSizesDisagreeAtRunTime) {
  const auto add = [](int64_t a, int64_t b) {
    run(Pointwise{Fn::Add}, {{F32, {symbol(0)}}, {F32, {symbol(1)}}},
        {counting({a}), counting({b})}, {a, b});
  };
  EXPECT_TRUE(fails_with("do not broadcast", [&] { add(3, 2); }));
  EXPECT_TRUE(fails_with("f32[1] is expected", [&] { add(1, 2); }));
}

TEST(Cast, SaturatesFloatsAndWrapsIntegers) {
  const Tensor x = floats({-1.9, 1.9, 1e30, -kInf, kNaN});
  EXPECT_TRUE(same(run(Cast{I8}, {x}), integers(I8, {-1, 1, 127, -128, 0})));
  EXPECT_TRUE(same(run(Cast{I64}, {x}), integers(I64, {-1, 1, INT64_MAX, INT64_MIN, 0})));
  EXPECT_TRUE(same(run(Cast{U64}, {x}), integers(U64, {0, 1, -1, 0, 0})));
  EXPECT_TRUE(same(run(Cast{U8}, {integers(I32, {-1, 258})}), integers(U8, {255, 2})));
  EXPECT_TRUE(same(run(Cast{Bool}, {floats({-0.0, 0.25, kNaN})}), integers(Bool, {0, 1, 1})));
  EXPECT_TRUE(same(run(Cast{I32}, {counting({600})}), counting({600}, I32)));
}

TEST(Cast, RoundsOnce) {
  // Each lies just above a tie, onto which a first rounding would move it.
  EXPECT_EQ(run(Cast{F16}, {floats({1 + 0x1p-11 + 0x1p-40}, F64)}).doubles()[0], 1 + 0x1p-10);
  const int64_t big = int64_t{1} << 60;
  EXPECT_EQ(run(Cast{BF16}, {integers(I64, {big + (big >> 8) + 1})}).doubles()[0], 0x1p60 + 0x1p53);
  EXPECT_EQ(run(Cast{F32}, {integers(I64, {big + (big >> 24) + 1})}).doubles()[0], 0x1p60 + 0x1p37);
  EXPECT_EQ(run(Cast{BF16}, {floats({1e300}, F64)}).doubles()[0], kInf);
}

}  // namespace
}  // namespace kiln::evaluation
