#include <numeric>

#include "ops/fused.h"
#include "targets/cpu/quantized.h"

namespace kiln::testing {
namespace {

using enum DType;

Value conv_layer(Model& m, Value x, int64_t outputs, int64_t size) {
  const Value weights = per_channel(m, {outputs, x.dim(1).constant(), size, size}, 0);
  const Value y = m.conv(x, weights, square_window(size, 1, size / 2), 1);
  return m.pointwise(Fn::Add, {y, filled(m, {outputs, 1, 1}, 0.75)});
}

Value silu(Model& m, Value x) {
  const Value y = rounded(m, x, 0.0625, 120);
  const Value gate = rounded(m, m.pointwise(Fn::Sigmoid, {y}), 1.0 / 255, 0);
  return rounded(m, m.pointwise(Fn::Mul, {y, gate}), 0.03125, 9);
}

// Channels last, so that no copy is needed.
Value image(Model& m, int64_t channels) {
  return dequantized(m, m.transpose(m.input({1, 7, 9, channels}, U8), {0, 3, 1, 2}), 0.015625, 130);
}

Values result(Model& m, Value y) {
  return {m.transpose(quantized(m, y, 0.125, -3, I8), {0, 2, 3, 1})};
}

void expect_bytes_between_kernels(const Recipe& recipe) {
  const Model model(recipe);
  fuse(model.graph(), cpu::passes());
  for (const Node& node : model.graph().nodes()) {
    if (node.as<Fused>() == nullptr) continue;
    for (const Value output : node.outputs()) EXPECT_EQ(size_of(output.dtype()), 1);
  }
}

void expect_steps(const Recipe& recipe, const std::string& steps) {
  EXPECT_EQ(Compiled(recipe).steps(), steps);
  expect_like_ref_on(recipe, random_quants(recipe), 0);
}

TEST(Quantized, AResidualBlockIsItsConvolutions) {
  const Recipe recipe = [](Model& m) {
    const Value x = silu(m, conv_layer(m, image(m, 10), 20, 1));
    const Value y = rounded(m, conv_layer(m, x, 20, 3), 0.25, 128);
    return result(m, m.pointwise(Fn::Add, {x, y}));
  };
  expect_steps(recipe,
               "conv 1x1 + mul, add, to_codes, table | "
               "conv 3x3 + mul, add, to_codes, from_codes, from_codes, add, div, to_codes");
  expect_bytes_between_kernels(recipe);
}

TEST(Quantized, PoolsAndConcatenationsTakeBytes) {
  const Recipe recipe = [](Model& m) {
    const Value x = rounded(
        m, m.pointwise(Fn::Max, {conv_layer(m, image(m, 10), 12, 1), m.scalar(F32, 0)}), 0.0625, 4);
    const Value pooled = rounded(m, m.pool(Reduction::Max, x, square_window(3, 1, 1)), 0.0625, 4);
    return result(m, m.concat({x, pooled}, 1));
  };
  expect_steps(recipe, "conv 1x1 + mul, add, max, to_codes, table | max pool 3x3 + table");
  expect_bytes_between_kernels(recipe);
}

TEST(Quantized, AReductionReadsBytes) {
  const Recipe recipe = [](Model& m) {
    return result(
        m, m.reduce(Reduction::Sum, rounded(m, conv_layer(m, image(m, 6), 40, 1), 1, 128), {2}));
  };
  expect_steps(recipe, "conv 1x1 + mul, add, to_codes | from_codes, reduce, div, to_codes");
  expect_bytes_between_kernels(recipe);
}

TEST(Quantized, QuantisingAgainInTheSameWayIsFree) {
  const Recipe recipe = [](Model& m) {
    const Value x = dequantized(m, m.input({4, 6}, U8), 0.037, 17);
    return Values{quantized(m, m.reshape(rounded(m, x, 0.037, 17), {24}), 0.037, 17)};
  };
  EXPECT_EQ(Compiled(recipe).steps(), "");
}

TEST(Quantized, ATableGivesEveryCodeAtAnyLength) {
  const Recipe recipe = [](Model& m) {
    const Value x = dequantized(m, m.input({"n"}, I8), 0.021, -5);
    return Values{quantized(m, m.pointwise(Fn::Sin, {x}), 0.0077, 127)};
  };
  EXPECT_EQ(Compiled(recipe).steps({{"n", 5}}), "table");
  Sizes quants(256 + 29);
  std::iota(quants.begin(), quants.end(), 0);
  expect_like_ref_on(recipe, {Tensor::from_integers(I8, {std::ssize(quants)}, quants)});
}

TEST(Quantized, AFunctionOfMoreThanOneCodeIsNoTable) {
  const Recipe recipe = [](Model& m) {
    const Value x = dequantized(m, m.input({3, 40}, U8), 0.02, 5);
    return Values{quantized(m, m.pointwise(Fn::Mul, {x, m.weights({40})}), 0.03, 100)};
  };
  expect_steps(recipe, "from_codes, mul, div, to_codes");
}

TEST(Quantized, AMaxPoolStaysInFloatWhereBytesWouldMislead) {
  const auto pool = [](double scale, int64_t padding) -> Recipe {
    return [=](Model& m) {
      const Value x = dequantized(m, m.input({1, 1, 5, 5}, U8), scale, 9);
      return Values{m.pool(Reduction::Max, x, square_window(2, 1, padding))};
    };
  };
  EXPECT_EQ(Compiled(pool(0.5, 1)).steps(), "max pool 2x2 + from_codes");
  expect_steps(pool(-0.5, 1), "from_codes | max pool 2x2");
  expect_steps(pool(0.5, 2), "from_codes | max pool 2x2");
}

TEST(Quantized, MergesAScaleOnlyWhereTiesAreNotExact) {
  const auto requantized = [](double from, double to) -> Recipe {
    return [=](Model& m) {
      const Value x = dequantized(m, m.input({2000, 1}, U8), from, 0);
      const Value weights = dequantized(m, filled(m, {1, 2}, 7, I8), 1, 0);
      return Values{quantized(m, m.matmul(x, weights), to, 0)};
    };
  };
  expect_steps(requantized(1, 82), "matmul + mul, div, to_codes");
  expect_steps(requantized(1, 6), "matmul + mul, div, to_codes");
  EXPECT_EQ(Compiled(requantized(0.37, 6)).steps(), "matmul + mul, to_codes");
}

TEST(Quantized, RoundsTiesToEvenAndSaturates) {
  std::vector<double> values{NAN,    INFINITY,  -INFINITY, 3e38, -3e38,
                             0x1p23, -0x1.8p23, -0x1p24,   -0.0};
  for (int i = -800; i < 800; ++i) values.push_back(i / 2.0);
  const Recipe recipe = [&](Model& m) {
    const Value x = m.input({std::ssize(values)});
    return Values{quantized(m, x, 1, 255), quantized(m, x, 1, 0), quantized(m, x, 1, 127, I8),
                  quantized(m, x, 1, -127, I8)};
  };
  expect_like_ref_on(recipe, {Tensor::from_doubles(F32, {std::ssize(values)}, values)});
}

}  // namespace
}  // namespace kiln::testing
