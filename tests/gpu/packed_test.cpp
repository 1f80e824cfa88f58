// Products whose weights stay in 4 or 8 bits.
#include <map>

#include "compose/block_weights.h"
#include "gpu/harness.h"
#include "ir/deferred.h"
#include "ops/quantize.h"
#include "support/quants.h"

namespace kiln::testing {
namespace {

using Weights = std::function<Value(Model&)>;

Value quants(Model& m, DType dtype, const Sizes& sizes) {
  return m.constant(random_quants(dtype, sizes));
}

// [blocks * block, columns]. With `by_block`, each block has a zero point of its own.
Weights in_blocks(DType dtype, int64_t blocks, int64_t block, int64_t columns, bool by_block,
                  DType scale_type = DType::F32) {
  return [=](Model& m) {
    const Sizes each{blocks, 1, columns};
    const Tensor scales = random_tensor(scale_type, each, 1);
    const Value real =
        m.add(Dequantize{}, {quants(m, dtype, {blocks, block, columns}),
                             m.constant(Tensor::from_doubles(DType::F32, each, scales.doubles())),
                             quants(m, dtype, by_block ? each : Sizes{1, 1, 1})});
    return m.reshape(real, {blocks * block, columns});
  };
}

Value per_tensor(Model& m) {
  return m.add(Dequantize{},
               {quants(m, DType::I8, {1101, 1}), m.weights({1, 1}), quants(m, DType::I8, {1, 1})});
}

Value of_levels(Model& m) {
  const Value indices =
      m.add(Cast{DType::I32},
            {m.constant(Tensor::from_integers(
                DType::U8, {160, 16, 32}, random_quants(DType::U4, {160, 16, 32}).integers()))});
  const Value levels = m.gather(m.weights({1, 1, 16}), {2}, {indices});
  const Value real = m.pointwise(Fn::Mul, {levels, m.weights({160, 16, 1})});
  return m.transpose(m.reshape(real, {160, 512}), {1, 0});
}

Recipe times(const InputSizes& rows, const Weights& weights) {
  return [=](Model& m) {
    const Value right = weights(m);
    InputSizes sizes = rows;
    sizes.emplace_back(right.dim(0).constant());
    const Value y = m.matmul(computed(m, sizes), right);
    sizes.back() = right.dim(1).constant();
    const Value biased = m.pointwise(Fn::Add, {y, m.weights({right.dim(1).constant()})});
    return Values{m.pointwise(Fn::Add, {biased, shortened_input(m, sizes)})};
  };
}

std::string steps_of(const Recipe& recipe) { return describe(lowered(recipe)); }

// Of the constants that kernels read, each counted once, as the device holds them.
int64_t bytes_on_device(const Recipe& recipe) {
  std::map<std::string, int64_t> held;
  for (const Launch& launch : launches_of(lowered(recipe))) {
    for (const auto& [buffer, offset] : launch.arguments) {
      if (buffer && buffer->kind == Buffer::Kind::Constant)
        held[identity(buffer->contents)] = buffer->contents.byte_count();
    }
  }
  int64_t total = 0;
  for (const auto& [name, bytes] : held) total += bytes;
  return total;
}

struct PackedCase {
  const char* name;
  int bits;
  Recipe recipe;
  int multiprocessors = kManyMultiprocessors;
};

class PackedProduct : public ::testing::TestWithParam<PackedCase> {};

TEST_P(PackedProduct, MatchesRef) {
  const auto& [name, bits, recipe, multiprocessors] = GetParam();
  EXPECT_TRUE(has(steps_of(recipe), format("{}-bit matmul + add, add", bits))) << steps_of(recipe);
  // The rows are one fewer: one, many, none, and either side of where the kernels change.
  const std::vector<SymbolValues> sizes = {
      {{"m", 2}}, {{"m", 71}}, {{"m", 1}}, {{"m", 9}}, {{"m", 10}}};
  expect_on(every_device(multiprocessors), recipe, random_examples(recipe, sizes));
}

INSTANTIATE_TEST_SUITE_P(
    Formats, PackedProduct,
    ::testing::ValuesIn(std::vector<PackedCase>{
        {"FourBitsWithZeroPoints", 4, times({"m"}, in_blocks(DType::U4, 3, 24, 37, true))},
        {"SignedFourBits", 4, times({2, "m"}, in_blocks(DType::I4, 2, 16, 20, false))},
        {"WholeTiles", 4, times({"m"}, in_blocks(DType::U4, 8, 32, 256, false, DType::F16)),
         kOneMultiprocessor},
        {"Deep", 4, times({"m"}, in_blocks(DType::U4, 41, 128, 32, true, DType::BF16))},
        {"OddDepth", 4, times({"m"}, in_blocks(DType::U4, 1, 45, 50, true))},
        {"EightBitsInBlocks", 8, times({"m"}, in_blocks(DType::U8, 5, 8, 48, true, DType::F16))},
        {"PerChannel", 8, times({"m"}, in_blocks(DType::I8, 1, 1030, 24, false))},
        {"PerTensor", 8, times({"m"}, per_tensor)},
        {"Levels", 4, times({"m"}, of_levels)},
    }),
    [](const auto& info) { return info.param.name; });

TEST(PackedProduct, ReadsTransposedRows) {
  for (const int rows : {4, 20}) {
    expect_like_ref([=](Model& m) {
      const Value x = m.transpose(m.input({32, rows}), {1, 0});
      return Values{m.matmul(x, in_blocks(DType::U4, 2, 16, 16, false)(m))};
    });
  }
}

TEST(PackedWeights, FixedRowsGetOneKernelAndOthersBoth) {
  const auto products = [](const InputSize& rows, const SymbolValues& symbols = {}) {
    const Recipe recipe = times({rows}, in_blocks(DType::U4, 4, 32, 64, false));
    const Model model(recipe);
    const Bindings bindings = model.bindings(model.random_inputs(symbols));
    std::string kinds;
    for (const Launch& launch : launches_of(lowered(recipe))) {
      if (!has(launch.description, "matmul")) continue;
      kinds += has(launch.description, "[matvec]") ? "matvec" : "tiled";
      kinds += launch.items.evaluate(bindings) > 0 ? " runs;" : " rests;";
    }
    return kinds;
  };
  EXPECT_EQ(products(8), "matvec runs;");
  EXPECT_EQ(products(9), "tiled runs;");
  EXPECT_EQ(products("m", {{"m", 9}}), "matvec runs;tiled rests;");
  EXPECT_EQ(products("m", {{"m", 10}}), "matvec rests;tiled runs;");
}

TEST(PackedWeights, TakeNoMoreMemoryThanTheirBits) {
  constexpr int64_t kCount = int64_t{256} * 64;
  constexpr int64_t kBias = int64_t{4} * 64;
  EXPECT_EQ(bytes_on_device(times({"m"}, in_blocks(DType::U4, 8, 32, 64, false, DType::F16))),
            kCount / 2 + kCount / 32 * 2 + kBias);
  EXPECT_EQ(bytes_on_device(times({"m"}, in_blocks(DType::I8, 8, 32, 64, true))),
            kCount + kCount / 32 * (4 + 1) + kBias);
}

TEST(PackedWeights, AnEmbeddingAndAHeadShareThem) {
  const Recipe recipe = [](Model& m) {
    const Value words = grouped_words(m, quants(m, DType::U8, {512, 32}));
    const Value scales = grouped_scales(m, m.weights({512, 2}, DType::F16));
    const Expr tokens(m, m.input({"m"}, DType::I64));
    return Values{take_grouped(tokens, words), take_grouped(tokens, scales),
                  m.add(BlockMatMul{4, 32, 512}, {m.input({"m", 64}), words, scales})};
  };
  EXPECT_TRUE(has(steps_of(recipe), "4-bit matmul [matvec]")) << steps_of(recipe);
  EXPECT_EQ(bytes_on_device(recipe), 512 * (32 + 2 * 2));
}

TEST(PackedWeights, OthersAreDequantisedFirst) {
  const Weights by_row = [](Model& m) {
    return m.add(Dequantize{}, {quants(m, DType::I8, {40, 32}), m.weights({40, 1}),
                                quants(m, DType::I8, {1, 1})});
  };
  // In the first, a word would have weights of two blocks.
  for (const Weights& weights : {in_blocks(DType::U4, 3, 20, 32, false), by_row})
    EXPECT_FALSE(has(steps_of(times({3}, weights)), "-bit"));
}

}  // namespace
}  // namespace kiln::testing
