// The structure that speed needs, read from the source of kernels. No device takes part.
#include <regex>
#include <set>

#include "compose/block_weights.h"
#include "gpu/addresses.h"
#include "gpu/harness.h"
#include "ops/indexing.h"
#include "targets/gpu/cuda/nvrtc.h"

namespace kiln::testing {
namespace {

Value image(Model& m) { return m.transpose(computed(m, {8, 32, 32, 64}), {0, 3, 1, 2}); }
Values channels_last(Model& m, Value x) { return {m.transpose(x, {0, 2, 3, 1})}; }

Values matmul(Model& m) { return {m.matmul(computed(m, {4096, 256}), m.weights({256, 512}))}; }
Values deep_matmul(Model& m) { return {m.matmul(computed(m, {32, 2048}), m.weights({2048, 64}))}; }

Values transposed_matmul(Model& m) {
  const Value left = m.transpose(computed(m, {256, 1024}), {1, 0});
  return {m.matmul(left, computed(m, {256, 512}))};
}

Recipe packed_matmul(int rows, int bits, bool has_zero_points) {
  return [=](Model& m) {
    const BlockMatMul op{bits, 32, 256, has_zero_points, std::nullopt, /*rounds_rows=*/false};
    Values inputs{computed(m, {rows, 2048}),
                  grouped_words(m, m.weights({256, 2048 * bits / 8}, DType::U8)),
                  grouped_scales(m, m.weights({256, 64}, DType::F16))};
    if (has_zero_points) inputs.push_back(grouped_zero_points(m, m.weights({256, 64}, DType::U8)));
    return Values{m.add(op, inputs)};
  };
}

Values conv(Model& m) {
  return channels_last(m, m.conv(image(m), m.weights({128, 64, 3, 3}), square_window(3, 1, 1), 1));
}

Values planar_conv(Model& m) {
  const Value x = m.input({4, 3, 128, 128});
  return channels_last(m, m.conv(x, m.weights({32, 3, 3, 3}), square_window(3, 1, 1), 1));
}

Values depthwise(Model& m) {
  return channels_last(m, m.conv(image(m), m.weights({64, 1, 3, 3}), square_window(3, 1, 1), 64));
}

Values pool(Model& m) {
  return channels_last(m, m.pool(Reduction::Max, image(m), square_window(3, 2, 1)));
}

Values attention(Model& m) {
  const Value x = computed(m, {4, 128, 64});
  return {m.matmul(softmax(m, m.matmul(x, m.transpose(x, {0, 2, 1})), {2}), x)};
}

Values transposition(Model& m) { return {m.transpose(m.input({512, 256}), {1, 0})}; }
Values row_softmax(Model& m) { return {softmax(m, m.input({256, 768}), {1})}; }
Values column_sums(Model& m) { return {m.reduce(Reduction::Sum, m.input({512, 256}), {0})}; }

Values running_sums(Model& m) { return {m.add(Scan{Reduction::Sum, 0}, {m.input({64, 512})})}; }

Values indexing(Model& m) {
  const Value rows = m.input({"n", 1}, DType::I64);
  const Value x = m.input({9, 8}, DType::I8);
  const Value totals = m.reduce(Reduction::Sum, m.gather(x, {0}, {rows}), {1});
  return {m.add(Scatter{{0}}, {x, totals, rows}), m.from_dim(rows.dim(0))};
}

std::vector<gpu::Context> every_context() {
  std::vector<gpu::Context> contexts;
  for (const gpu::Machine& machine : {gpu::Machine(), nvidia_machine(75), nvidia_machine(90)}) {
    for (const bool uses_halves : {false, true}) contexts.push_back({machine, uses_halves});
  }
  return contexts;
}

gpu::KernelSource last_kernel(const Recipe& recipe, const gpu::Context& context = {}) {
  return lowered(recipe, context).kernels.sources.back();
}

std::string body_of(const gpu::KernelSource& source) {
  return source.text.substr(source.text.rfind("int failure"));
}

int64_t count_matches(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), expression), {});
}

TEST(KernelSource, ProductsTileThroughLocalMemoryAndKeepManySumsInRegisters) {
  for (const Recipe& recipe : {Recipe(matmul), Recipe(conv)}) {
    for (const gpu::Context& context : every_context()) {
      const gpu::Lowered program = lowered(recipe, context);
      const gpu::KernelSource& source = program.kernels.sources.back();
      const std::string body = body_of(source);
      SCOPED_TRACE(describe(program));
      EXPECT_GE(source.local_bytes, 4096);
      EXPECT_LE(source.local_bytes, context.machine.local_bytes);
      if (context.uses_tensor_cores()) {
        EXPECT_GE(count_matches(body, R"(sums\[\d+\]\[\d+\]\.at)"), 16);
        continue;
      }
      // Each element that it reads from local memory serves several sums.
      const int64_t sums = count_matches(body, R"((v_\d+) = \(\(m_\S+ \* m_\S+\) \+ \1\))");
      EXPECT_GE(sums, 16);
      EXPECT_GE(count_matches(body, R"(= \*\(LOCAL const f32[xv]4)"), 2);
    }
  }
}

TEST(KernelSource, TensorCoresMultiplyHalvesOnCuda) {
  for (const Recipe& recipe : {Recipe(matmul), Recipe(conv), Recipe(attention)}) {
    for (const gpu::Context& context : every_context()) {
      EXPECT_EQ(
          count_matches(body_of(last_kernel(recipe, context)), R"(multiply_add\(|wgmma\.mma)") > 0,
          context.uses_halves && context.machine.language == gpu::Language::Cuda);
    }
  }
  // For an architecture that it does not know, NVRTC gives PTX.
  const std::string text = last_kernel(deep_matmul, {nvidia_machine(75), true}).text;
  EXPECT_TRUE(has(gpu::cuda::Nvrtc(990).compile(text).code, "mma.sync.aligned"));
}

TEST(KernelSource, EachThreadOfAPointwiseKernelStartsWhereItsNeighbourEnds) {
  const std::vector<Access> accesses =
      accesses_of(last_kernel([](Model& m) { return Values{computed(m, {64, 512})}; }), 1);
  ASSERT_EQ(accesses.size(), 2);
  for (const Access& access : accesses) {
    EXPECT_EQ(access.bytes, gpu::kVectorBytes);
    for (int t = 0; t + 1 < kWarp; ++t) {
      EXPECT_EQ(access.addresses[t + 1], access.addresses[t] + access.bytes);
    }
  }
}

TEST(KernelSource, ScatteredAddressesAreSeenAsSuch) {
  const Recipe recipe = [](Model& m) { return Values{m.slice(m.input({4096}), 0, 0, 256, 16)}; };
  EXPECT_EQ(accesses_of(last_kernel(recipe), 0)[0].efficiency(), 1.0 / 8);
}

struct NamedRecipe {
  const char* name;
  Recipe recipe;
};

std::string name_of(const ::testing::TestParamInfo<NamedRecipe>& info) { return info.param.name; }

class NeighbouringThreads : public ::testing::TestWithParam<NamedRecipe> {};

TEST_P(NeighbouringThreads, TouchNeighbouringAddresses) {
  for (const gpu::Context& context : every_context()) {
    const gpu::Lowered program = lowered(GetParam().recipe, context);
    const std::vector<Access> accesses = accesses_of(program.kernels.sources.back(), 1);
    ASSERT_GE(accesses.size(), 2);
    for (const Access& access : accesses) {
      ASSERT_GE(access.efficiency(), 0.5) << describe(program) << "\n" << access.statement;
    }
  }
}

// Until it has awaited its inputs, the kernel before it may still be writing them.
TEST_P(NeighbouringThreads, TouchOnlyConstantsBeforeTheirInputsAreReady) {
  for (const bool uses_halves : {false, true}) {
    const gpu::Lowered program = lowered(GetParam().recipe, {nvidia_machine(90), uses_halves});
    for (const gpu::KernelSource& source : program.kernels.sources) {
      const std::string body = body_of(source);
      ASSERT_TRUE(has(body, "AWAIT_INPUTS();"));
      const std::string early = body.substr(0, body.find("AWAIT_INPUTS();"));
      const std::regex writable(R"(GLOBAL \w+\* (arg_\d+),)");
      for (std::sregex_iterator found(source.text.begin(), source.text.end(), writable), end;
           found != end; ++found) {
        EXPECT_EQ(count_matches(early, (found->str(1) + R"(\b)").c_str()), 0) << early;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Of, NeighbouringThreads,
                         ::testing::ValuesIn(std::vector<NamedRecipe>{
                             {"Matmul", matmul},
                             {"DeepMatmul", deep_matmul},
                             {"TransposedMatmul", transposed_matmul},
                             {"Conv", conv},
                             {"PackedMatvec", packed_matmul(1, 4, false)},
                             {"PackedMatmul", packed_matmul(128, 4, false)},
                             {"PlanarConv", planar_conv},
                             {"Depthwise", depthwise},
                             {"Pool", pool},
                             {"Attention", attention},
                             {"Transposition", transposition},
                             {"Softmax", row_softmax},
                             {"ColumnSums", column_sums},
                             {"RunningSums", running_sums},
                         }),
                         name_of);

class CudaSource : public ::testing::TestWithParam<NamedRecipe> {};

TEST_P(CudaSource, CompilesForTuringAndHopperWithoutSpills) {
  for (const int architecture : {75, 90}) {
    std::set<std::string> texts;
    for (const bool uses_halves : {false, true}) {
      const gpu::Lowered program =
          lowered(GetParam().recipe, {nvidia_machine(architecture), uses_halves});
      for (const gpu::KernelSource& source : program.kernels.sources) texts.insert(source.text);
    }
    for (const std::string& text : texts) {
      const gpu::cuda::Compiled compiled = gpu::cuda::Nvrtc(architecture).compile(text);
      EXPECT_TRUE(compiled.code.starts_with("\177ELF"));
      EXPECT_TRUE(has(compiled.log, " 0 bytes spill stores")) << compiled.log;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Of, CudaSource,
                         ::testing::ValuesIn(std::vector<NamedRecipe>{
                             {"DeepMatmul", deep_matmul},
                             {"Conv", conv},
                             {"Depthwise", depthwise},
                             {"Attention", attention},
                             {"Softmax", row_softmax},
                             {"RunningSums", running_sums},
                             {"PackedMatvec", packed_matmul(1, 8, true)},
                             {"PackedMatmul", packed_matmul(128, 4, true)},
                             {"Indexing", indexing},
                         }),
                         name_of);

TEST(KernelSource, ArgumentsFitWhatOpenClPromises) {
  const Recipe many_tensors = [](Model& m) {
    Values sums = {m.input({"n", 8})};
    while (sums.size() < 64) sums.push_back(m.pointwise(Fn::Add, {sums.back(), m.input({"n", 8})}));
    return sums;
  };
  for (const gpu::KernelSource& source : lowered(many_tensors, {}).kernels.sources) {
    const int64_t tensors = count_matches(source.text, R"(u8\* base_)");
    const int64_t sizes = count_matches(source.text, "int arg_");
    EXPECT_GT(tensors, 0);
    EXPECT_LE(16 * (tensors + 1) + 4 * (sizes + 1), 1024);  // with the status, and the failure
  }
}

}  // namespace
}  // namespace kiln::testing
