#include "passes/simplified.h"

namespace kiln::testing {
namespace {

Value by_weights(Model& m, Fn fn, Value x, const Sizes& sizes) {
  return m.pointwise(fn, {x, m.weights(sizes)});
}

TEST(Linear, FoldsBatchNormIntoAGroupedConv) {
  EXPECT_EQ(simplified({1, 4, "n", 5},
                       [](Model& m, Value x) {
                         x = m.conv(x, m.weights({6, 2, 3, 3}), square_window(3, 1, 1), 2);
                         for (const Fn fn : {Fn::Add, Fn::Sub, Fn::Mul, Fn::Add})
                           x = by_weights(m, fn, x, {1, 6, 1, 1});
                         return x;
                       }),
            "conv add");
}

Value row(Model& m, const std::vector<double>& values) {
  return m.constant(Tensor::from_doubles(DType::F32, {1, std::ssize(values)}, values));
}

Value dot(Model& m, Value x, const std::vector<double>& weights) {
  return m.matmul(x, m.transpose(row(m, weights), {1, 0}));
}

TEST(Linear, FoldsAScalePastShiftsOnlyIfTheyMerge) {
  const auto normalised = [](const std::vector<double>& mean) {
    return simplified({"n", 3}, [&](Model& m, Value x) {
      x = m.pointwise(Fn::Add, {m.matmul(x, m.weights({3, 2})), row(m, {0.7, 0.3})});
      return by_weights(m, Fn::Mul, m.pointwise(Fn::Sub, {x, row(m, mean)}), {1, 2});
    });
  };
  EXPECT_EQ(normalised({0.7, -0.1}), "matmul add");
  EXPECT_EQ(normalised({1e-8, -0.1}), "matmul add add mul");
  EXPECT_EQ(normalised({0.7, 0.3}), "matmul add add mul");
}

TEST(Linear, KeepsAGuardAfterABias) {
  for (const double scale : {1.0, 0.3}) {
    const auto guarded = [&](Model& m, Value x) {
      const Value y = with(m, Fn::Add, dot(m, x, {0.7, 0.2}), 0.7);
      return with(m, Fn::Add, with(m, Fn::Mul, y, scale), 1e-8);
    };
    EXPECT_EQ(simplified_at({-1, 0}, guarded), 1e-8F);
  }
}

TEST(Linear, KeepsTheZeroOfABiasedSumInFrontOfAPole) {
  const auto guarded = [](Model& m, Value x) {
    const Value y = with(m, Fn::Add, dot(m, x, {0.7, 0.2}), -3.5);
    return m.pointwise(Fn::Log, {with(m, Fn::Add, with(m, Fn::Mul, y, 0.7), 1e-8)});
  };
  EXPECT_NEAR(simplified_at({5, 0}, guarded), std::log(1e-8), 1e-5);
}

TEST(Linear, FoldsInFrontOfActivationsThatCompareOrDivide) {
  const auto scaled = [](Model& m, Value x) {
    return with(m, Fn::Mul, with(m, Fn::Add, dot(m, x, {0.7, 0.2}), 0.5), 0.3);
  };
  const auto leaky = [&](Model& m, Value x) {
    const Value y = scaled(m, x);
    return m.pointwise(Fn::Select, {with(m, Fn::Less, y, 0), with(m, Fn::Mul, y, 0.1), y});
  };
  const auto damped = [&](Model& m, Value x) {
    const Value y = scaled(m, x);
    return m.pointwise(Fn::Div, {y, with(m, Fn::Add, m.pointwise(Fn::Exp, {y}), 2)});
  };
  EXPECT_EQ(simplified({"n", 2}, leaky), "matmul add less mul select");
  EXPECT_EQ(simplified({"n", 2}, damped), "matmul add exp add div");
}

TEST(Linear, KeepsShiftsThatRound) {
  const auto rounded = [](Model& m, Value x) {
    const Value y = with(m, Fn::Add, dot(m, x, {0.7, 0.2}), 12582912);
    return with(m, Fn::Mul, with(m, Fn::Sub, y, 12582912), 3);
  };
  EXPECT_EQ(simplified_at({1, 1}, rounded), 3);
}

TEST(Linear, KeepsExactSumsExact) {
  for (const double weight : {1.0, 0.1875, 1001.0}) {
    const auto missing = [&](Model& m, Value mask) {
      const Value count = dot(m, mask, std::vector(9, weight));
      return with(m, Fn::Mul, with(m, Fn::Sub, count, 9 * weight), 0.1);
    };
    EXPECT_EQ(simplified_at(std::vector(9, 1.0), missing), 0);
    EXPECT_EQ(simplified({1, 9}, missing), "matmul add mul");
  }
}

TEST(Linear, KeepsAScaleThatWouldLeaveTheRange) {
  const auto scaled = [](const std::vector<double>& x, double weight, double bias, double scale) {
    return simplified_at(x, [&](Model& m, Value input) {
      return with(m, Fn::Mul, with(m, Fn::Add, dot(m, input, {weight, -weight}), bias), scale);
    });
  };
  EXPECT_NEAR(scaled({1e30, 0}, 1e-30, 0, 1e-20), 1e-20, 1e-26);  // a weight
  EXPECT_EQ(scaled({0x1p40, 0x1p40}, 0.7, 0, 1e30), 0);           // the terms
  EXPECT_EQ(scaled({0, 0x1p120}, 0.7, 0.7 * 0x1p120, 1e4), 0);    // the bias
}

TEST(Linear, FoldsOnlyAScaleForEachChannel) {
  const auto conv = [](const Sizes& scale) {
    return simplified({1, 2, 4, 4}, [&](Model& m, Value x) {
      return by_weights(m, Fn::Mul, conv3(m, x, 4), scale);
    });
  };
  EXPECT_EQ(conv({}), "conv");
  EXPECT_EQ(conv({1, 4, 1, 1}), "conv");
  EXPECT_EQ(conv({1, 1, 1, 4}), "conv mul");
  const auto matmul = [](int64_t columns, const Sizes& scale) {
    return simplified({2, 4, 3}, [&](Model& m, Value x) {
      return by_weights(m, Fn::Mul, m.matmul(x, m.weights({1, 3, columns})), scale);
    });
  };
  EXPECT_EQ(matmul(4, {}), "matmul");
  EXPECT_EQ(matmul(4, {4}), "matmul");
  EXPECT_EQ(matmul(4, {4, 1}), "matmul mul");
  EXPECT_EQ(matmul(1, {4}), "matmul mul");
}

TEST(Linear, KeepsAScaleThatWeightsCannotTake) {
  EXPECT_EQ(simplified({1, 2, 4, 4},
                       [](Model& m, Value x) { return with(m, Fn::Mul, conv3(m, x, 2), kInf); }),
            "conv mul");
  EXPECT_EQ(
      simplified({3, 3}, [](Model& m, Value x) { return with(m, Fn::Mul, m.matmul(x, x), 3); }),
      "matmul mul");
  EXPECT_EQ(simplified([](Model& m) {
              const Value y = conv3(m, m.input({1, 2, 4, 4}), 2);
              return Values{y, with(m, Fn::Mul, y, 3)};
            }),
            "conv mul");
}

TEST(Linear, ScalesSharedWeightsOnlyIfTheyAreSmall) {
  const auto twice = [](int64_t size) {
    return simplified({2, size}, [&](Model& m, Value x) {
      const Value weights = m.weights({size, size});
      return with(m, Fn::Mul, m.matmul(m.matmul(x, weights), weights), 3);
    });
  };
  EXPECT_EQ(twice(4), "matmul matmul");
  EXPECT_EQ(twice(130), "matmul matmul mul");
}

Value padded(Model& m, Value x, double fill) {
  return m.pad(x, {0, 0, 1, 0}, {0, 0, floor_mod(x.dim(2), 2), 2}, m.scalar(DType::F32, fill));
}

TEST(Linear, FoldsZeroPaddingIntoAConv) {
  const auto conv = [](double fill) {
    return simplified({1, 2, "n", 4},
                      [&](Model& m, Value x) { return conv3(m, padded(m, x, fill), 3); });
  };
  EXPECT_EQ(conv(0), "conv");
  EXPECT_EQ(conv(-0.0), "pad conv");
  EXPECT_EQ(conv(1), "pad conv");
  EXPECT_EQ(simplified({1, 2, 4, 4},
                       [](Model& m, Value x) {
                         return conv3(
                             m, m.pad(x, {0, 1, 1, 1}, {0, 0, 1, 1}, m.scalar(DType::F32, 0)), 3);
                       }),
            "pad conv");
}

TEST(Linear, FoldsPaddingAcrossATranspose) {
  EXPECT_EQ(simplified({1, 4, 5, 2},
                       [](Model& m, Value x) {
                         x = m.pad(x, {0, 1, 0, 0}, {0, 2, 3, 0}, m.scalar(DType::F32, 0));
                         return conv3(m, m.transpose(x, {0, 3, 1, 2}), 3);
                       }),
            "transpose conv");
}

TEST(Linear, FoldsPaddingAcrossAReshapeOnlyIfItKeepsTheAxes) {
  const auto conv = [](const Shape& shape) {
    return simplified({1, 2, 4}, [&](Model& m, Value x) {
      x = m.pad(x, {0, 0, 2}, {0, 0, 0}, m.scalar(DType::F32, 0));
      return conv3(m, m.reshape(x, shape), 3);
    });
  };
  EXPECT_EQ(conv({1, 2, 1, 6}), "reshape conv");
  EXPECT_EQ(conv({1, 2, 2, 3}), "pad reshape conv");
  EXPECT_EQ(conv({2, 6, 1, 1}), "pad reshape conv");
}

TEST(Linear, FoldsOnlyItsIdentityIntoAPool) {
  const auto pool = [](Reduction reduction, double fill) {
    return simplified({1, 2, "n", 4}, [&](Model& m, Value x) {
      return m.pool(reduction, padded(m, x, fill), square_window(2, 2));
    });
  };
  EXPECT_EQ(pool(Reduction::Sum, 0), "pool");
  EXPECT_EQ(pool(Reduction::Max, -kInf), "pool");
  EXPECT_EQ(pool(Reduction::Max, 0), "pad pool");
  EXPECT_EQ(pool(Reduction::Sum, -kInf), "pad pool");
}

}  // namespace
}  // namespace kiln::testing
