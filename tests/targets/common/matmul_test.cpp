#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

const std::vector<SymbolValues> kSizes = {{{"b", 1}, {"m", 1}, {"k", 1}, {"n", 1}},
                                          {{"b", 3}, {"m", 7}, {"k", 10}, {"n", 33}},
                                          {{"b", 2}, {"m", 131}, {"k", 67}, {"n", 96}}};

TEST(MatMulKernel, TakesConstantWeightsOfAnyWidth) {
  for (const int64_t columns : {1, 7, 16, 50, 200}) {
    expect_like_ref(
        [&](Model& m) {
          const Value product = m.matmul(m.input({"b", "m", 45}), m.weights({45, columns}));
          return Values{m.pointwise(Fn::Add, {product, m.weights({columns})})};
        },
        kSizes);
  }
}

TEST(MatMulKernel, TakesEverySizeAtRunTime) {
  expect_like_ref(
      [](Model& m) {
        const Value left = m.input({"b", "m", "k"});
        return Values{m.matmul(left, m.input({"b", "k", "n"}))};
      },
      kSizes);
}

TEST(MatMulKernel, ReadsTransposedOperands) {
  expect_like_ref(
      [](Model& m) {
        const Value left = m.transpose(m.input({"k", "m"}), {1, 0});
        return Values{m.matmul(left, m.transpose(m.input({"n", "k"}), {1, 0}))};
      },
      kSizes);
}

TEST(MatMulKernel, BroadcastsBatchAxesBothWays) {
  expect_like_ref([](Model& m) {
    const Value left = m.input({3, 1, 2, 5, 6});
    return Values{m.matmul(left, m.input({1, 4, 2, 6, 9})),
                  m.matmul(left, m.weights({3, 4, 1, 6, 2}))};
  });
}

TEST(MatMulKernel, EmptyDepthGivesZeros) {
  expect_like_ref([](Model& m) {
    const Value left = m.input({3, 0});
    return Values{m.matmul(left, m.input({0, 5}))};
  });
}

TEST(MatMulKernel, WorksInOtherTypes) {
  for (const DType dtype : {DType::F64, DType::I32, DType::I64, DType::U8}) {
    expect_like_ref(
        [&](Model& m) {
          return Values{m.matmul(m.input({9, 11}, dtype), m.weights({11, 21}, dtype))};
        },
        {{}}, 1e-12);
  }
}

TEST(MatMulKernel, SplitsAndMergesHeadsWithoutCopies) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({"b", "m", 24});
    const Value heads = m.transpose(m.reshape(x, {x.dim(0), x.dim(1), 3, 8}), {0, 2, 1, 3});
    const Value scores = m.matmul(heads, m.transpose(heads, {0, 1, 3, 2}));
    const Value merged = m.reshape(m.transpose(m.matmul(scores, heads), {0, 2, 1, 3}), x.shape());
    return Values{m.matmul(merged, m.weights({24, 24}))};
  };
  expect_like_ref(recipe, kSizes);
  EXPECT_EQ(Compiled(recipe).steps(kSizes[1]), "matmul | matmul | matmul");
}

}  // namespace
}  // namespace kiln::testing
