
#include "targets/cpu/aarch64.h"
#include "targets/cpu/quantized.h"

namespace kiln::testing {
namespace {

using enum DType;

// Without a dot product of bytes, whatever the host has.
Target avx2() {
  cpu::Options options{2, cpu::host_machine(cpu::InstructionSet::Avx2)};
  options.machine.byte_products.reset();
  return on_cpu(options);
}

// How the recipe's product is computed: "i16", "winograd 4, i16", or "" if not in integers.
std::string method(const Recipe& recipe) {
  for (const StepProfile& step : Compiled(recipe, avx2()).profile()) {
    const size_t start = step.kernel.find('[');
    const size_t end = step.kernel.rfind(", ");
    if (end != std::string::npos && start < end)
      return step.kernel.substr(start + 1, end - start - 1);
  }
  return "";
}

// Also with both dot products of bytes, which are spelled out where the host lacks them.
void expect_exact(const Recipe& recipe, const Tensors& inputs) {
  expect_like_ref_on(recipe, inputs, 0);
  const Tensors expected = Model(recipe).run_ref(inputs);
  for (const DType left : {U8, I8}) {
    cpu::Options options{2};
    options.machine.byte_products = left;
    EXPECT_TRUE(is_close(Compiled(recipe, on_cpu(options)).run(inputs), expected, 0)) << name(left);
  }
}

void expect_exact(const Recipe& recipe) { expect_exact(recipe, random_quants(recipe)); }

Value centred(Model& m, Value quants, Value zero_point) {
  return m.pointwise(Fn::Sub, {m.cast(quants, I32), m.cast(zero_point, I32)});
}

Recipe integer_conv(const std::vector<InputSize>& input, DType dtype, double zero_point,
                    const Tensor& weights, const Window& window, int64_t groups = 1) {
  return [=](Model& m) {
    const Value x = centred(m, m.input(input, dtype), m.scalar(dtype, zero_point));
    return Values{m.conv(x, m.cast(m.constant(weights), I32), window, groups)};
  };
}

Tensor all(double value, DType dtype, const Sizes& sizes) {
  return Tensor::from_doubles(dtype, sizes, std::vector(element_count(sizes), value));
}

TEST(IntegerProduct, NothingSaturates) {
  const Recipe recipe = [](Model& m) {
    return Values{
        m.matmul(m.cast(m.input({7, 515}, U8), I32), m.cast(filled(m, {515, 19}, -128, I8), I32))};
  };
  const Tensors inputs{all(255, U8, {7, 515})};
  EXPECT_EQ(method(recipe), "i16");
  EXPECT_EQ(Compiled(recipe).run(inputs)[0].integers()[0], 515 * 255 * -128);
  expect_exact(recipe, inputs);
}

TEST(IntegerProduct, MultipliesBytesByBytesOnlyIfTheWeightsCannotSaturate) {
  for (const auto& [weight, expected] :
       {std::pair{64, "u8"}, {-64, "u8"}, {65, "i16"}, {-65, "i16"}}) {
    for (const DType dtype : {U8, I8}) {
      const Recipe recipe =
          integer_conv({1, 67, 3, 5}, dtype, 3, all(weight, I8, {19, 67, 1, 1}), square_window(1));
#ifdef __x86_64__
      EXPECT_EQ(method(recipe), expected);
#endif
      expect_exact(recipe);
      expect_exact(recipe,
                   {all(static_cast<double>(highest_integer(dtype)), dtype, {1, 67, 3, 5})});
    }
  }
}

TEST(IntegerProduct, PadsWithTheZeroPoint) {
  expect_exact(integer_conv({2, 3, 9, 11}, U8, 201, random_quants(I8, {20, 3, 3, 3}),
                            square_window(3, 2, 1)));
  expect_exact(integer_conv({1, 42, 6, 5}, I8, -77, random_quants(I8, {18, 21, 3, 3}),
                            square_window(3, 1, 2), 2));
}

TEST(IntegerProduct, TakesDepthwiseConvolutions) {
  const Recipe recipe = integer_conv({1, 21, 9, 13}, U8, 131, random_quants(U8, {21, 1, 5, 5}),
                                     square_window(5, 1, 2), 21);
  EXPECT_EQ(Compiled(recipe).steps(), "copy | depthwise 5x5 | copy");
  expect_like_ref_on(recipe, random_quants(recipe));
}

TEST(IntegerProduct, KeepsSumsThatF32CannotHoldOutOfTheDepthwiseKernel) {
  const Recipe recipe =
      integer_conv({1, 2, 301}, U8, 0, all(255, U8, {2, 1, 301}), square_window(301, 1, 0, 1), 2);
  EXPECT_EQ(Compiled(recipe).run({all(255, U8, {1, 2, 301})})[0].integers()[0], 301 * 255 * 255);
}

TEST(IntegerProduct, TakesAZeroPointForEachColumnOfWeights) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({5, 67}, I8);
    const Value weights =
        centred(m, m.constant(random_quants(U8, {67, 35})), m.constant(random_quants(U8, {35})));
    return Values{m.matmul(centred(m, x, m.input({1, 1}, I8)), weights)};
  };
  EXPECT_EQ(method(recipe), "i16");
  expect_exact(recipe);
}

TEST(IntegerProduct, MultipliesTwoInputsOfAnySize) {
  const Recipe recipe = [](Model& m) {
    const Value left = m.input({2, "m", "k"}, U8);
    const Value right = m.transpose(m.input({2, "n", "k"}, I8), {0, 2, 1});
    return Values{
        m.matmul(centred(m, left, m.scalar(U8, 250)), centred(m, right, m.scalar(I8, 99)))};
  };
  expect_like_ref(recipe, {{{"m", 3}, {"k", 2}, {"n", 2}}, {{"m", 20}, {"k", 37}, {"n", 41}}});
}

TEST(IntegerProduct, WinogradIsExact) {
  const Window window = square_window(3, 1, 1);
  const Recipe large =
      integer_conv({1, 35, 26, 23}, U8, 255, random_quants(I8, {43, 35, 3, 3}), window);
  EXPECT_EQ(method(large), "winograd 4, i16");
  expect_exact(large);
  const Recipe small =
      integer_conv({1, 64, 7, 7}, I8, 5, random_quants(U8, {64, 64, 3, 3}), window);
  EXPECT_EQ(method(small), "winograd 2, i16");
  expect_like_ref_on(small, random_quants(small));
}

// 9 * 255 * 128 times 114 channels is just below 2^25.
TEST(IntegerProduct, WinogradTakesSmallerTilesBeforeItsSumsOverflow) {
  for (const int channels : {114, 115}) {
    const Recipe recipe = integer_conv({1, channels, 26, 26}, U8, 0,
                                       all(-128, I8, {32, channels, 3, 3}), square_window(3));
    EXPECT_EQ(method(recipe), channels == 114 ? "winograd 4, i16" : "winograd 2, i16");
    const Tensors sums = Compiled(recipe, avx2()).run({all(255, U8, {1, channels, 26, 26})});
    EXPECT_TRUE(is_close(sums, {all(9 * 255 * -128 * channels, I32, {1, 32, 24, 24})}));
  }
}

// The signs of these rows of the input's transform make its result as large as can be.
TEST(IntegerProduct, WinogradHoldsItsLargestOperands) {
  constexpr std::array kSigns{1, 0, -1, 0, 1, 0};
  std::vector<int64_t> pixels(element_count(Sizes{16, 26, 26}));
  for (size_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = kSigns[i % 26 % 6] * kSigns[i / 26 % 26 % 6] > 0 ? 255 : 0;
  }
  for (const int weight : {227, 228}) {
    const Recipe recipe =
        integer_conv({1, 16, 26, 26}, U8, 0, all(weight, U8, {32, 16, 3, 3}), square_window(3));
    EXPECT_EQ(method(recipe), weight == 227 ? "winograd 4, i16" : "winograd 2, i16");
    const Tensors inputs{Tensor::from_integers(U8, {1, 16, 26, 26}, pixels)};
    EXPECT_TRUE(is_close(Compiled(recipe, avx2()).run(inputs), Model(recipe).run_ref(inputs)));
  }
}

TEST(IntegerProduct, LeavesOtherProductsAlone) {
  const auto expect_untouched = [](const Recipe& recipe) {
    EXPECT_EQ(method(recipe), "");
    const Tensors inputs = random_quants(recipe);
    EXPECT_TRUE(is_close(Compiled(recipe).run(inputs), Model(recipe).run_ref(inputs)));
  };
  const auto times = [](const Sizes& weights, int axis) -> Recipe {
    return [=](Model& m) {
      const Value x = dequantized(m, m.input({3, weights[0]}, U8), 0.5, 3);
      return Values{m.matmul(x, per_channel(m, weights, axis))};
    };
  };
  EXPECT_EQ(method(times({16, 24}, 1)), "i16");
  expect_untouched(times({16, 24}, 0));    // scales along the depth
  expect_untouched(times({33026, 9}, 1));  // a sum that may not fit
  expect_untouched([](Model& m) {          // a zero point that is no byte
    const Value x = centred(m, m.input({3, 16}, U8), m.scalar(I32, 40000));
    return Values{m.matmul(x, m.weights({16, 24}, I32))};
  });
}

const Recipe kByBytes =
    integer_conv({1, 37, 5, 4}, U8, 9, random_quants(I8, {40, 37, 3, 3}), square_window(3, 2, 1));
const Recipe kByPairs =
    integer_conv({1, 37, 5, 4}, U8, 9, random_quants(U8, {40, 37, 3, 3}), square_window(3, 2, 1));

TEST(IntegerProduct, RunsOnArmsDotProduct) {
  const Tensors inputs = random_quants(kByBytes);
  EXPECT_TRUE(is_close(run_on_aarch64(kByBytes, inputs, dot_product_machine()),
                       Model(kByBytes).run_ref(inputs)));
}

bool uses(const std::string& instruction, const Recipe& recipe, const cpu::Machine& machine) {
  return Generated(recipe, {.machine = machine}).uses(instruction);
}

TEST(IntegerProduct, SelectsEachProcessorsInstruction) {
  EXPECT_TRUE(uses("sdot", kByBytes, dot_product_machine()));
#ifdef __x86_64__
  const std::string x86 = "x86_64-unknown-linux-gnu";
  const cpu::Machine zen3{x86, "znver3", "+avx2", 32};
  const cpu::Machine alder_lake{.triple = x86,
                                .cpu = "alderlake",
                                .features = "+avx2,+avxvnni",
                                .vector_bytes = 32,
                                .byte_products = U8};
  const cpu::Machine zen4{.triple = x86,
                          .cpu = "znver4",
                          .features = "+ssse3,+avx2,+avx512bw,+avx512vnni",
                          .vector_bytes = 64,
                          .vector_registers = 32,
                          .byte_products = U8};
  EXPECT_TRUE(uses("vpmaddwd.*ymm", kByBytes, zen3));
  EXPECT_TRUE(uses("vpdpbusd.*ymm", kByBytes, alder_lake));
  EXPECT_TRUE(uses("vpdpwssd.*ymm", kByPairs, alder_lake));
  EXPECT_TRUE(uses("vpdpbusd.*zmm", kByBytes, zen4));
  EXPECT_TRUE(uses("vpdpwssd.*zmm", kByPairs, zen4));
  const Recipe table = [](Model& m) {
    return Values{quantized(m, dequantized(m, m.input({200}, U8), 0.5, 3), 0.7, 9)};
  };
  EXPECT_TRUE(uses("vpshufb.*zmm", table, zen4));
#endif
}

}  // namespace
}  // namespace kiln::testing
