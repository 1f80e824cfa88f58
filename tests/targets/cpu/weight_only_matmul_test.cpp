#include "targets/cpu/quantized.h"

namespace kiln::testing {
namespace {

const std::vector<SymbolValues> kRows = {
    {{"m", 1}}, {{"m", 131}}, {{"m", 2}}, {{"m", 5}}, {{"m", 4}}};

Value quants(Model& m, const Sizes& sizes, DType dtype) {
  return m.constant(random_quants(dtype, sizes));
}

Value dequantized(Model& m, const Sizes& sizes, const Sizes& scales, const Sizes& zero_points,
                  DType dtype = DType::U4) {
  return m.add(Dequantize{},
               {quants(m, sizes, dtype), m.weights(scales), quants(m, zero_points, dtype)});
}

Recipe times(const std::vector<InputSize>& left, const std::function<Value(Model&)>& weights) {
  return [=](Model& m) {
    const Value product = m.matmul(m.input(left), weights(m));
    return Values{m.pointwise(Fn::Add, {product, m.weights({product.shape().back().constant()})})};
  };
}

void expect_weight_only(const Recipe& recipe, int bits,
                        const std::vector<SymbolValues>& sizes = kRows) {
  EXPECT_EQ(Compiled(recipe).steps(sizes[0]), format("{}-bit matmul + add", bits));
  expect_like_ref(recipe, sizes);
}

TEST(WeightOnlyMatMul, TakesBlocksOfSignedAndUnsignedWeights) {
  for (const DType dtype : {DType::I4, DType::U8}) {
    const auto weights = [&](Model& m) {
      return m.reshape(dequantized(m, {3, 16, 37}, {3, 1, 37}, {3, 1, 37}, dtype), {48, 37});
    };
    expect_weight_only(times({"m", 48}, weights), bit_width(dtype));
  }
}

TEST(WeightOnlyMatMul, TakesTransposedWeightsWhoseLastBlockIsShort) {
  const auto weights = [](Model& m) {
    const Value padded = m.reshape(dequantized(m, {70, 3, 20}, {70, 3, 1}, {1, 1, 1}), {70, 60});
    return m.transpose(m.slice(padded, 1, 0, 51), {1, 0});
  };
  expect_weight_only(times({3, 51}, weights), 4, {{}});
  expect_weight_only(times({2, 9, 51}, weights), 4, {{}});
}

TEST(WeightOnlyMatMul, TakesAScaleForEachColumnOrForAll) {
  const auto by_column = [](Model& m) { return dequantized(m, {45, 50}, {1, 50}, {1, 50}); };
  expect_weight_only(times({1, 45}, by_column), 4, {{}});
  const auto whole = [](Model& m) { return dequantized(m, {1100, 1}, {1, 1}, {1, 1}, DType::I8); };
  expect_weight_only(times({7, 1100}, whole), 8, {{}});
}

TEST(WeightOnlyMatMul, GivesEachCodeAByteWhereBlocksAreOdd) {
  const auto weights = [](Model& m) {
    return m.reshape(dequantized(m, {4, 9, 32}, {4, 1, 32}, {4, 1, 32}, DType::I4), {36, 32});
  };
  expect_weight_only(times({2, 36}, weights), 8, {{}});
}

TEST(WeightOnlyMatMul, IsFoldedIfItsRowsAreConstantToo) {
  const Recipe recipe = [](Model& m) {
    const Value weights = dequantized(m, {3, 16, 37}, {3, 1, 37}, {3, 1, 37}, DType::I4);
    const Value product = m.matmul(m.weights({2, 48}), m.reshape(weights, {48, 37}));
    return Values{m.pointwise(Fn::Add, {product, m.input({2, 37})})};
  };
  EXPECT_EQ(Compiled(recipe).steps(), "add");
  expect_like_ref(recipe);
}

TEST(WeightOnlyMatMul, LeavesOtherWeightsToBeDequantised) {
  const std::vector<std::function<Value(Model&)>> others = {
      [](Model& m) { return dequantized(m, {40, 32}, {40, 1}, {1, 1}); },
      [](Model& m) { return dequantized(m, {40, 32}, {1, 32}, {40, 1}); },
      [](Model& m) { return dequantized(m, {2, 40, 32}, {1, 1, 32}, {1, 1, 1}); },
      [](Model& m) { return m.slice(dequantized(m, {48, 32}, {1, 32}, {1, 1}), 0, 8, 40); },
      [](Model& m) { return m.slice(dequantized(m, {40, 64}, {1, 64}, {1, 1}), 1, 0, 32); },
      [](Model& m) {
        return m.add(Dequantize{}, {quants(m, {40, 32}, DType::I8), m.input({1, 32}),
                                    quants(m, {1, 1}, DType::I8)});
      },
  };
  for (const auto& weights : others) {
    const Recipe recipe = times({3, 40}, weights);
    const Compiled compiled(recipe);
    EXPECT_EQ(compiled.steps().find("-bit"), std::string::npos) << compiled.steps();
    const Model oracle(recipe);
    EXPECT_TRUE(
        is_close(compiled.run(oracle.random_inputs()), oracle.run_ref(oracle.random_inputs())));
  }
}

}  // namespace
}  // namespace kiln::testing
