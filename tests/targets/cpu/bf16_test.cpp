#include <cstdlib>
#include <fstream>

#include "targets/common/lower.h"
#include "targets/cpu/aarch64.h"
#include "targets/cpu/generator.h"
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

Target emulated() { return on_cpu({2, cpu::emulated_bf16_machine()}); }

// Only the operands are rounded, so the results are as close to that model's as f32 ever is.
void expect_rounded_operands(const Products& products,
                             const std::vector<SymbolValues>& sizes = {{}}) {
  const std::vector<Example> examples = random_examples(with_rounding(products), sizes);
  expect_on({emulated()}, as_written(products), examples);

  cpu::Machine arm = neon_machine();
  arm.features += ",+bf16";
  arm.multiplies_in_bf16 = true;
  const auto& [inputs, expected] = examples.back();
  EXPECT_TRUE(is_close(run_on_aarch64(as_written(products), inputs, arm), expected))
      << "on AArch64";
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

std::string last_product(const Products& products) {
  Profile steps = Compiled(as_written(products), emulated()).profile();
  std::erase_if(steps, [](const StepProfile& step) { return !step.kernel.ends_with("]"); });
  return steps.back().kernel;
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
  expect_on({emulated()}, as_written(linear_layer), {{inputs, oracle.run_ref(inputs)}});
}

TEST(Bf16, LeavesSmallProductsAndDepthwiseConvolutionsInF32) {
  const Recipe recipe = [](Model& m) {
    const Value boxes = m.input({30, 4});
    const Value image = m.input({1, 16, 6, 6});
    return Values{m.matmul(boxes, m.weights({4, 32})),
                  m.conv(image, m.weights({1, 16, 1, 1}), square_window(1), 1),
                  m.conv(image, m.weights({16, 1, 5, 5}), square_window(5), 16)};
  };
  expect_on({emulated()}, recipe, random_examples(recipe, {{}}));
}

TEST(Bf16, CompetesWithWinogradInF32) {
  EXPECT_NE(last_product(convolution({1, 64, 56, 56}, {64, 64, 3, 3}, 1)).find("winograd"),
            std::string::npos);
  EXPECT_NE(last_product(convolution({1, 256, 7, 7}, {256, 256, 3, 3}, 1)).find("bf16"),
            std::string::npos);
}

#ifdef __x86_64__
TEST(Bf16, SelectsTheInstructionsOfZen4) {
  cpu::Machine zen = cpu::emulated_bf16_machine();
  zen.cpu = "znver4";
  zen.features = "+avx512bf16";
  for (const Products products : {linear_layer, attention_scores}) {
    const Model model(as_written(products));
    cpu::fuse(model.graph());
    cpu::Context context{zen, 1};
    cpu::Jit jit(zen);
    cpu::CpuGenerator generator(context, jit);
    lower(model.graph(), generator);
    const std::string path = ::testing::TempDir() + format("graphkiln-bf16-{}.o", getpid());
    std::ofstream(path, std::ios::binary) << jit.compile(1)[0];
    for (const char* instruction : {"vdpbf16ps.*zmm", "vcvtneps2bf16"}) {
      const std::string command =
          format("llvm-objdump-19 -d '{}' | grep '{}' > /dev/null", path, instruction);
      EXPECT_EQ(std::system(command.c_str()), 0) << command;
    }
    std::remove(path.c_str());
  }
}
#endif

}  // namespace
}  // namespace kiln::testing
