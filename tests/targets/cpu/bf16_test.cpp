
#include "targets/cpu/aarch64.h"
#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

// A recipe that passes each operand which should be rounded through `operand`.
using Operand = std::function<Value(Value)>;
using Products = std::function<Values(Model&, const Operand& operand)>;

Recipe as_written(const Products& products) {
  return [=](Model& m) { return products(m, [](Value x) { return x; }); };
}

Recipe with_rounding(const Products& products) {
  return [=](Model& m) {
    return products(m, [&](Value x) { return m.cast(m.cast(x, DType::BF16), DType::F32); });
  };
}

cpu::Machine arm_machine() {
  cpu::Machine arm = neon_machine();
  arm.features += ",+bf16";
  arm.multiplies_in_bf16 = true;
  return arm;
}

// Under qemu, and on the host if that has the instructions.
void expect_in_bf16(const Recipe& recipe, const std::vector<Example>& examples) {
  cpu::Machine host = cpu::host_machine();
  host.multiplies_in_bf16 = true;
  if (host.has_bf16()) expect_on({on_cpu({2, host})}, recipe, examples);
  for (const auto& [inputs, expected] : examples) {
    EXPECT_TRUE(is_close(run_on_aarch64(recipe, inputs, arm_machine()), expected)) << "on AArch64";
  }
}

// Only the operands are rounded, so the results are as close to that model's as f32 ever is.
void expect_rounded_operands(const Products& products,
                             const std::vector<SymbolValues>& sizes = {{}}) {
  expect_in_bf16(as_written(products), random_examples(with_rounding(products), sizes));
}

Values linear_layer(Model& m, const Operand& operand) {
  const Value x = m.input({"m", 45});
  const Value product = m.matmul(operand(x), operand(m.weights({45, 45})));
  return {m.pointwise(Fn::Add, {m.pointwise(Fn::Add, {product, m.weights({45})}), x})};
}

Values attention_scores(Model& m, const Operand& operand) {
  const Value queries = operand(m.input({"b", "m", "k"}));
  const Value keys = m.transpose(operand(m.input({"b", "n", "k"})), {0, 2, 1});
  return {softmax(m, m.matmul(queries, keys), {2})};
}

Products convolution(const Sizes& input, const Sizes& weights, int64_t stride, int64_t groups = 1) {
  return [=](Model& m, const Operand& operand) {
    const Value x = operand(m.input({input.begin(), input.end()}));
    const Window window = square_window(weights[2], stride, weights[2] / 2);
    return Values{m.conv(x, operand(m.weights(weights)), window, groups)};
  };
}

TEST(Bf16, RoundsTheOperandsButNeitherBiasNorResidual) {
  expect_rounded_operands(linear_layer, {{{"m", 1}}, {{"m", 400}}, {{"m", 7}}});
}

TEST(Bf16, MultipliesTwoActivationsAndLeavesSoftmaxInF32) {
  expect_rounded_operands(attention_scores, {{{"b", 1}, {"m", 1}, {"k", 1}, {"n", 1}},
                                             {{"b", 2}, {"m", 30}, {"k", 64}, {"n", 96}},
                                             {{"b", 3}, {"m", 7}, {"k", 35}, {"n", 69}}});
}

TEST(Bf16, ConvolvesWithPaddingGroupsAndFewChannels) {
  expect_rounded_operands(convolution({2, 3, 11, 9}, {20, 3, 3, 3}, 2));
  expect_rounded_operands(convolution({1, 14, 9, 9}, {36, 7, 3, 3}, 2, 2));
}

// The element that fills up the last pair must not be the next row's first.
TEST(Bf16, KeepsAnInfinityAndANanInTheirRows) {
  const Model oracle(with_rounding(linear_layer));
  Tensors inputs = oracle.random_inputs({{"m", 6}});
  inputs[0].mutable_data<float>()[45] = INFINITY;
  inputs[0].mutable_data<float>()[180] = NAN;
  expect_in_bf16(as_written(linear_layer), {{inputs, oracle.run_ref(inputs)}});
}

TEST(Bf16, LeavesSmallProductsAndDepthwiseConvolutionsInF32) {
  const Recipe recipe = [](Model& m) {
    const Value boxes = m.input({30, 4});
    const Value image = m.input({1, 16, 6, 6});
    return Values{m.matmul(boxes, m.weights({4, 32})),
                  m.conv(image, m.weights({1, 16, 1, 1}), square_window(1), 1),
                  m.conv(image, m.weights({16, 1, 5, 5}), square_window(5), 16)};
  };
  expect_in_bf16(recipe, random_examples(recipe, {{}}));
}

#ifdef __x86_64__
Generated on_zen4(const Products& products) {
  const cpu::Machine zen4{.triple = "x86_64-unknown-linux-gnu",
                          .cpu = "znver4",
                          .features = "+avx512bf16",
                          .vector_bytes = 64,
                          .vector_registers = 32,
                          .multiplies_in_bf16 = true};
  return {as_written(products), {.machine = zen4}};
}

TEST(Bf16, CompetesWithWinogradInF32) {
  EXPECT_FALSE(on_zen4(convolution({1, 64, 56, 56}, {64, 64, 3, 3}, 1)).uses("vdpbf16ps"));
  EXPECT_TRUE(on_zen4(convolution({1, 256, 7, 7}, {256, 256, 3, 3}, 1)).uses("vdpbf16ps"));
}

TEST(Bf16, SelectsTheInstructionsOfZen4) {
  for (const Products products : {linear_layer, attention_scores}) {
    const Generated generated = on_zen4(products);
    EXPECT_TRUE(generated.uses("vdpbf16ps.*zmm"));
    EXPECT_TRUE(generated.uses("vcvtneps2bf16"));
  }
}
#endif

}  // namespace
}  // namespace kiln::testing
