#include <random>

#include "compose/block_weights.h"
#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

const std::vector<SymbolValues> kRows = {{{"m", 1}}, {{"m", 83}}, {{"m", 2}}, {{"m", 9}}};

Value random_bytes(Model& m, const Sizes& sizes, int bits) {
  std::mt19937 random(sizes[1]);
  Sizes bytes(element_count(sizes));
  for (int64_t& byte : bytes) byte = static_cast<int64_t>(random() % (1U << bits));
  return m.constant(Tensor::from_integers(DType::U8, sizes, bytes));
}

// The oracle is the same product in floats, so this holds the plain evaluation to that too.
void expect_like_floats(const BlockMatMul& op, int64_t depth, DType scales = DType::F32) {
  const auto product = [&](bool in_floats) -> Recipe {
    return [=](Model& m) {
      const int64_t blocks = ceil_div(depth, op.block).constant();
      Values inputs{
          m.input({"m", depth}),
          grouped_words(m, random_bytes(m, {op.columns, blocks * op.block * op.bits / 8}, 8)),
          grouped_scales(m, m.weights({op.columns, blocks}, scales))};
      if (op.has_zero_points)
        inputs.push_back(grouped_zero_points(m, random_bytes(m, {op.columns, blocks}, op.bits)));
      const Value y = in_floats ? spell_block_matmul(m, op, inputs) : m.add(op, inputs);
      return Values{m.pointwise(Fn::Add, {y, m.weights({op.columns})})};
    };
  };
  const std::vector<Example> examples = random_examples(product(true), kRows);
  for (const auto& [inputs, expected] : examples)
    EXPECT_TRUE(is_close(Model(product(false)).run_ref(inputs), expected, 1e-5));
  expect_everywhere(product(false), examples, 1e-5);
}

TEST(BlockMatMul, TakesFourBits) {
  expect_like_floats({4, 32, 64}, 96, DType::BF16);
  expect_like_floats({4, 128, 37, true}, 200, DType::F16);
}

TEST(BlockMatMul, TakesEightBits) {
  expect_like_floats({8, 16, 5}, 33);
  expect_like_floats({8, 64, 48, true}, 128);
}

}  // namespace
}  // namespace kiln::testing
