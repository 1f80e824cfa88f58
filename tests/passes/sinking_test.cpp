#include "passes/simplified.h"

namespace kiln::testing {
namespace {

using enum Fn;

// A convolution with a bias, as a channels-last model spells it.
Value conv_nhwc(Model& m, Value x, int64_t channels) {
  const Value y = m.transpose(conv3(m, m.transpose(x, {0, 3, 1, 2}), channels), {0, 2, 3, 1});
  return m.pointwise(Add, {y, m.weights({channels})});
}

Value silu(Model& m, Value x) { return m.pointwise(Mul, {x, m.pointwise(Sigmoid, {x})}); }

Value normalised(Model& m, Value x) {
  const Value squares = m.reduce(Reduction::Sum, m.pointwise(Mul, {x, x}), {x.rank() - 1});
  return m.pointwise(Div, {x, m.pointwise(Sqrt, {squares})});
}

TEST(Sinking, LeavesTransposesOnlyAtTheEndsOfAChannelsLastNetwork) {
  EXPECT_EQ(simplified({1, "n", 5, 2},
                       [](Model& m, Value x) {
                         const Value first = silu(m, conv_nhwc(m, x, 3));
                         const Value second =
                             m.pointwise(Add, {with(m, Max, conv_nhwc(m, first, 3), 0), first});
                         const Value joined = m.concat({second, first}, 3);
                         return conv_nhwc(
                             m, m.pad(joined, {0, 1, 0, 0}, {0, 0, 2, 0}, m.scalar(DType::F32, 0)),
                             2);
                       }),
            "transpose conv add sigmoid mul conv add max add concat conv add transpose");
}

TEST(Sinking, PassesAChannelGate) {
  EXPECT_EQ(
      simplified({1, 4, 5, 2},
                 [](Model& m, Value x) {
                   const Value y = silu(m, conv_nhwc(m, x, 3));
                   const Value gate = conv_nhwc(m, m.reduce(Reduction::Sum, y, {1, 2}), 3);
                   return conv_nhwc(m, m.pointwise(Mul, {y, gate}), 2);
                 }),
      "transpose conv add sigmoid mul transpose reduce reshape conv add mul conv add transpose");
}

TEST(Sinking, KeepsATransposeThatCannotLeave) {
  EXPECT_EQ(simplified([](Model& m) {
              const Value x = m.transpose(m.input({2, 3}), {1, 0});
              return Values{m.pointwise(Add, {x, m.input({3, 2})})};
            }),
            "transpose add");
  EXPECT_EQ(simplified([](Model& m) {
              const Value x = m.transpose(m.input({2, 3}), {1, 0});
              return Values{x, m.pointwise(Exp, {x})};
            }),
            "transpose exp");
  EXPECT_EQ(simplified({3, 3, 3},
                       [](Model& m, Value x) {
                         return m.pointwise(Add,
                                            {m.transpose(x, {1, 2, 0}), m.transpose(x, {2, 0, 1})});
                       }),
            "transpose transpose add");
}

TEST(Sinking, KeepsALoneTransposeAboveAConcat) {
  const auto prepend_token = [](Model& m, Value x) {
    return m.concat({m.weights({1, 3}), m.transpose(x, {1, 0})}, 0);
  };
  EXPECT_EQ(simplified({3, "n"}, prepend_token), "transpose concat");
}

TEST(Sinking, HandsTheAttentionScaleToTheProjection) {
  EXPECT_EQ(simplified({1, "n", 6},
                       [](Model& m, Value x) {
                         const Value product = m.matmul(x, m.weights({1, 6, 6}));
                         const Value heads = m.reshape(m.pointwise(Add, {product, m.weights({6})}),
                                                       {1, x.dim(1), 2, 3});
                         return with(m, Mul, m.transpose(heads, {0, 2, 1, 3}), 0.35);
                       }),
            "matmul add reshape transpose");
}

std::string of_bias(const std::vector<InputSize>& from, const Shape& to, const Sizes& bias) {
  return simplified(from, [&](Model& m, Value x) {
    return m.pointwise(Add, {m.reshape(m.pointwise(Exp, {x}), to), m.weights(bias)});
  });
}

TEST(Sinking, RefitsAConstantToTheShapeBeforeAReshape) {
  EXPECT_EQ(of_bias({2, 3, 4}, {2, 12}, {2, 1}), "exp add reshape");
  EXPECT_EQ(of_bias({2, 3, 4}, {2, 12}, {1, 12}), "exp add reshape");
  EXPECT_EQ(of_bias({2, 12}, {2, 3, 4}, {1, 3, 1}), "exp add reshape");
  EXPECT_EQ(of_bias({4, 6}, {6, 1, 4}, {1, 1, 4}), "exp add reshape");
  EXPECT_EQ(of_bias({2, 3000}, {3000, 2}, {1, 2}), "exp reshape add");
  EXPECT_EQ(of_bias({2, 3}, {6, 1}, {1, 2}), "exp reshape add");
}

TEST(Sinking, RefitsAConstantOnlyWithinStaticAxes) {
  const auto add = [](bool joins_symbol) {
    return simplified({"n", 2, 3}, [&](Model& m, Value x) {
      const Shape shape = joins_symbol ? Shape{x.dim(0) * 3, 2} : Shape{x.dim(0), 3, 2};
      return m.pointwise(Add, {m.reshape(m.pointwise(Exp, {x}), shape), m.weights({2})});
    });
  };
  EXPECT_EQ(add(false), "exp add reshape");
  EXPECT_EQ(add(true), "exp reshape add");
}

TEST(Sinking, MovesReshapesThatAreAlikeTogether) {
  EXPECT_EQ(simplified({"n", 2},
                       [](Model& m, Value x) {
                         return m.cast(silu(m, m.reshape(m.pointwise(Abs, {x}), {x.dim(0) * 2})),
                                       DType::F64);
                       }),
            "abs sigmoid mul cast reshape");
}

TEST(Sinking, KeepsAReshapeWithNothingToFuseAboveIt) {
  EXPECT_EQ(
      simplified({2, 3}, [](Model& m, Value x) { return m.pointwise(Exp, {m.reshape(x, {6})}); }),
      "reshape exp");
}

TEST(Sinking, KeepsANormInOneShape) {
  EXPECT_EQ(
      simplified({1, 4, 5, 2}, [](Model& m, Value x) { return normalised(m, conv_nhwc(m, x, 3)); }),
      "transpose conv add transpose mul reduce sqrt div");
  EXPECT_EQ(simplified({3, 4},
                       [](Model& m, Value x) {
                         return normalised(m, with(m, Add, m.transpose(x, {1, 0}), 2));
                       }),
            "transpose add mul reduce sqrt div");
}

}  // namespace
}  // namespace kiln::testing
