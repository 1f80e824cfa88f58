#include "passes/simplified.h"

namespace kiln::testing {
namespace {

std::string of_constant(Fn fn, double constant, DType dtype = DType::F32) {
  return simplified({"n", 3}, [&](Model& m, Value x) { return with(m, fn, x, constant); }, dtype);
}

TEST(Algebra, DropsNeutralOperands) {
  for (const DType dtype : {DType::F32, DType::I8}) {
    EXPECT_EQ(of_constant(Fn::Mul, 1, dtype), "");
    EXPECT_EQ(of_constant(Fn::Div, 1, dtype), "");
    EXPECT_EQ(of_constant(Fn::Add, 0, dtype), "");
    EXPECT_EQ(of_constant(Fn::Sub, 0, dtype), "");
  }
  EXPECT_EQ(
      simplified({"n", 3},
                 [](Model& m, Value x) { return m.pointwise(Fn::Add, {filled(m, {1, 3}, 0), x}); }),
      "");
}

TEST(Algebra, KeepsAnAddedZeroWhereItsSignShows) {
  const auto inverse = [](Model& m, Value x) {
    return m.pointwise(Fn::Div,
                       {m.scalar(DType::F32, 1), with(m, Fn::Mul, with(m, Fn::Add, x, 0), 3)});
  };
  EXPECT_EQ(simplified_at({-0.0}, inverse), kInf);
  const auto third = [](Model& m, Value x) { return with(m, Fn::Div, with(m, Fn::Add, x, 0), 3); };
  EXPECT_EQ(simplified({"n", 3}, third), "div");
}

TEST(Algebra, KeepsOperandsThatMatter) {
  EXPECT_EQ(of_constant(Fn::Mul, 0), "mul");
  EXPECT_EQ(
      simplified({6}, [](Model& m,
                         Value x) { return m.pointwise(Fn::Sub, {m.scalar(DType::F32, 0), x}); }),
      "sub");
  EXPECT_EQ(
      simplified({1, 6},
                 [](Model& m, Value x) { return m.pointwise(Fn::Add, {x, filled(m, {2, 6}, 0)}); }),
      "add");
}

TEST(Algebra, KeepsTheSpellingOfSizes) {
  Model model([](Model& m) {
    const Value sum = m.add(Pointwise{Fn::Add}, {m.input({"n"}), filled(m, {4}, 0)});
    return Values{m.concat({sum, sum}, 0)};
  });
  const Tensors inputs = model.random_inputs({{"n", 4}});
  const Tensors expected = model.run_ref(inputs);
  simplify(model.graph());
  verify(model.graph());
  EXPECT_EQ(outline(model.graph()), "reshape concat");
  EXPECT_TRUE(is_close(model.run_ref(inputs), expected));
}

TEST(Algebra, CancelsNegations) {
  const auto twice = [](Fn inner, Fn outer, DType dtype) {
    return simplified(
        {6}, [&](Model& m, Value x) { return m.pointwise(outer, {m.pointwise(inner, {x})}); },
        dtype);
  };
  EXPECT_EQ(twice(Fn::Neg, Fn::Neg, DType::F32), "");
  EXPECT_EQ(twice(Fn::Neg, Fn::Neg, DType::I8), "");
  EXPECT_EQ(twice(Fn::Not, Fn::Not, DType::Bool), "");
  EXPECT_EQ(twice(Fn::Not, Fn::Neg, DType::I32), "not neg");
}

TEST(Algebra, DecidesSelects) {
  const auto select = [](const Sizes& sizes, const std::vector<double>& condition) {
    return simplified({1, 2}, [&](Model& m, Value x) {
      return m.pointwise(Fn::Select,
                         {m.constant(Tensor::from_doubles(DType::Bool, sizes, condition)),
                          m.pointwise(Fn::Exp, {x}), m.pointwise(Fn::Abs, {x})});
    });
  };
  EXPECT_EQ(select({1, 2}, {1, 1}), "exp");
  EXPECT_EQ(select({1, 2}, {0, 0}), "abs");
  EXPECT_EQ(select({2, 1}, {0, 0}), "abs broadcast");
  EXPECT_EQ(select({1, 2}, {0, 1}), "exp abs select");
  EXPECT_EQ(simplified({"n"},
                       [](Model& m, Value x) {
                         return m.pointwise(Fn::Select, {with(m, Fn::Less, x, 0), x, x});
                       }),
            "");
}

TEST(Algebra, SwapsTheArmsOfANegatedSelect) {
  const auto zero_nans = [](Model& m, Value x) {
    const Value is_nan = m.pointwise(Fn::Not, {m.pointwise(Fn::Equal, {x, x})});
    return m.pointwise(Fn::Select, {is_nan, m.scalar(DType::F32, 0), x});
  };
  EXPECT_EQ(simplified({"n"}, zero_nans), "equal select");
}

TEST(Algebra, ExpandsPowers) {
  EXPECT_EQ(of_constant(Fn::Pow, 1), "");
  EXPECT_EQ(of_constant(Fn::Pow, 2), "mul");
  EXPECT_EQ(of_constant(Fn::Pow, 3), "mul mul");
  EXPECT_EQ(of_constant(Fn::Pow, -1), "div");
  EXPECT_EQ(of_constant(Fn::Pow, 0.5), "sqrt abs equal select");
  EXPECT_EQ(of_constant(Fn::Pow, 2.5), "pow");
  // The reciprocal shows the sign of a zero.
  EXPECT_EQ(simplified({6}, [](Model& m,
                               Value x) { return with(m, Fn::Pow, with(m, Fn::Pow, x, 0.5), -1); }),
            "sqrt abs equal select div");
}

std::string of_casts(DType from, DType middle, DType to) {
  return simplified({40}, [&](Model& m, Value x) { return m.cast(m.cast(x, middle), to); }, from);
}

TEST(Algebra, MergesLosslessCasts) {
  using enum DType;
  EXPECT_EQ(of_casts(F16, F32, F16), "");
  EXPECT_EQ(of_casts(Bool, F32, Bool), "");
  EXPECT_EQ(of_casts(I32, I64, I8), "cast");
  EXPECT_EQ(of_casts(U8, I32, F32), "cast");
  EXPECT_EQ(of_casts(F32, F16, F32), "cast cast");
  EXPECT_EQ(of_casts(F16, BF16, F32), "cast cast");
  EXPECT_EQ(of_casts(I32, F32, I32), "cast cast");
  EXPECT_EQ(of_casts(I8, U16, I32), "cast cast");
  EXPECT_EQ(of_casts(I16, F32, I8), "cast cast");  // saturates
}

TEST(Algebra, EveryPairOfCastsKeepsItsValue) {
  using enum DType;
  const auto dtypes = {Bool, I8, I16, I32, I64, U8, U32, F16, BF16, F32, F64};
  for (const DType from : dtypes) {
    for (const DType middle : dtypes) {
      for (const DType to : dtypes) {
        EXPECT_LE(of_casts(from, middle, to).size(), std::string("cast cast").size());
      }
    }
  }
}

TEST(Algebra, PutsAUniformConstantOnTheRightAsAScalar) {
  const Model model([](Model& m) {
    return Values{m.pointwise(Fn::Max, {filled(m, {2, 3}, 0.5), m.input({2, 3})})};
  });
  simplify(model.graph());
  const Value constant = model.graph().outputs()[0].node()->input(1);
  EXPECT_EQ(constant.shape(), (Shape{1, 1}));
  EXPECT_EQ(scalar_of(constant), 0.5);
}

TEST(Algebra, DelaysBroadcasts) {
  EXPECT_EQ(simplified([](Model& m) {
              const Value x = m.input({"n", 3});
              return Values{m.pointwise(Fn::Add, {m.broadcast(m.input({1, 3}), x.shape()), x})};
            }),
            "add");
  EXPECT_EQ(simplified({"n", 1},
                       [](Model& m, Value x) {
                         return m.cast(with(m, Fn::Mul, m.broadcast(x, {x.dim(0), 4}), 9),
                                       DType::I32);
                       }),
            "mul cast broadcast");
}

TEST(Algebra, KeepsABroadcastOfASizeThatMayBeOne) {
  Model model([](Model& m) {
    return Values{m.pointwise(Fn::Add, {m.add(Broadcast{{4}}, {m.input({"n"})}), m.input({4})})};
  });
  simplify(model.graph());
  EXPECT_EQ(outline(model.graph()), "broadcast add");
}

}  // namespace
}  // namespace kiln::testing
