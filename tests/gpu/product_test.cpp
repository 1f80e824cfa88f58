// Products at sizes for which the tiles differ in kind.
#include "gpu/harness.h"

namespace kiln::testing {
namespace {

struct ProductCase {
  const char* name;
  int multiprocessors;
  Recipe recipe;
};

// Eighths, which halves hold exactly, and whose products f32 adds exactly in any order.
Tensor coarse(const Tensor& tensor) {
  std::vector<double> values = tensor.doubles();
  for (double& value : values) value = std::round(value * 8) / 8;
  return Tensor::from_doubles(tensor.dtype(), tensor.sizes(), values);
}

Value coarse_weights(Model& m, const Sizes& sizes) {
  return m.constant(coarse(random_tensor(DType::F32, sizes, sizes.size())));
}

Recipe dense(const InputSize& rows, int64_t depth, int64_t columns) {
  return [=](Model& m) {
    const Value y = m.matmul(computed(m, {rows, depth}), coarse_weights(m, {depth, columns}));
    const Value biased = m.pointwise(Fn::Add, {y, coarse_weights(m, {columns})});
    return Values{m.pointwise(Fn::Add, {biased, shortened_input(m, {rows, columns})})};
  };
}

Recipe of_inputs(const InputSizes& left, const InputSizes& right,
                 const Axes& left_order = {0, 1, 2}, const Axes& right_order = {0, 1, 2}) {
  return [=](Model& m) {
    const Value a = m.transpose(computed(m, left), left_order);
    return Values{m.matmul(a, m.transpose(computed(m, right), right_order))};
  };
}

Recipe conv(const InputSizes& input, int64_t outputs, const Window& window, int64_t groups = 1) {
  return [=](Model& m) {
    const Sizes filters{outputs, *input[1].number / groups, window.size[0], window.size[1]};
    const Value y = m.conv(m.input(input), coarse_weights(m, filters), window, groups);
    return Values{m.pointwise(Fn::Add, {y, coarse_weights(m, {outputs, 1, 1})})};
  };
}

constexpr int kOne = kOneMultiprocessor;
constexpr int kMany = kManyMultiprocessors;

const std::vector<ProductCase> kCases = {
    {"LargeTiles", kOne, dense(256, 128, 256)},
    {"LargeTilesWithEdges", kOne, dense(250, 200, 232)},
    {"LargeTilesAnyRows", kOne, dense("n", 96, 160)},
    {"OneDeepRow", kMany, dense(1, 4096, 40)},
    {"FewDeepRows", kMany, dense(49, 2048, 64)},
    {"OddDepth", kMany, dense(13, 1531, 27)},
    {"EvenDepth", kMany, dense(30, 1002, 50)},
    {"OneColumn", kMany, dense(100, 516, 1)},
    {"DepthOfOne", kMany, dense(70, 1, 36)},
    {"AnyDepth", kMany, of_inputs({2, 9, "k"}, {2, "k", 20})},
    {"BothAlongDepth", kOne, of_inputs({2, 72, 40}, {2, 88, 40}, {0, 1, 2}, {0, 2, 1})},
    {"NeitherAlongDepth", kOne, of_inputs({2, 40, 72}, {2, 40, 88}, {0, 2, 1})},
    {"DeepConv", kMany, conv({1, 256, 7, 7}, 32, square_window(3, 1, 1))},
    {"WideConv", kOne, conv({2, 16, 20, 21}, 96, square_window(3, 1, 1))},
    {"ConvOfAnySize", kMany, conv({1, 24, "n", "n"}, 40, square_window(3, 2, 1))},
    {"Groups", kMany, conv({2, 64, 9, 9}, 96, square_window(3, 1, 1), 4)},
    {"GroupsOfOneOutput", kMany, conv({1, 24, 9, 9}, 4, square_window(3, 1, 1), 4)},
    {"Patches", kMany, conv({2, 3, 48, 64}, 48, square_window(16, 16))},
    {"PatchesPaddedAbove", kMany,
     conv({1, 3, 10, 16}, 8, {{4, 4}, {4, 2}, {1, 1}, {2, 0}, {0, 0}})},
    {"PlanarInput", kOne, conv({1, 3, 40, 40}, 64, square_window(7, 2, 3))},
};

class ProductKernel : public ::testing::TestWithParam<ProductCase> {};

void expect_exact(const Recipe& recipe, const std::vector<Target>& targets) {
  const Model oracle(recipe);
  std::vector<Example> examples;
  for (const auto& [n, k] : {std::pair(45, 1100), {1, 1}, {2, 2}}) {
    Tensors inputs = oracle.random_inputs({{"n", n}, {"k", k}});
    if (!examples.empty() && inputs[0].sizes() == examples[0].inputs[0].sizes()) break;
    for (Tensor& input : inputs) input = coarse(input);
    examples.push_back({inputs, oracle.run_ref(inputs)});
  }
  for (const Target& target : targets) {
    const Compiled compiled(recipe, target);
    for (const auto& [inputs, expected] : examples) {
      EXPECT_TRUE(is_close(compiled.run(inputs), expected, 0)) << target.name;
    }
  }
}

TEST_P(ProductKernel, IsExact) {
  expect_exact(GetParam().recipe, every_device(GetParam().multiprocessors));
}

// Tuning may pick any tile, however poor the cost model thinks it.
TEST_P(ProductKernel, IsExactInOtherTiles) {
  for (const std::string kind : {"warpgroups", "cluster", ""}) {
    const Tuning any_of_kind = [&](const std::string& layer, const std::vector<std::string>& all) {
      const size_t start = std::hash<std::string>()(layer + kind) % all.size();
      for (size_t i = 0; i < all.size(); ++i) {
        const size_t rank = (start + i) % all.size();
        if (has(all[rank], kind)) return std::optional(rank);
      }
      return std::optional<size_t>();
    };
    SCOPED_TRACE(kind);
    expect_exact(GetParam().recipe, every_device([](gpu::Machine&) {}, any_of_kind));
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, ProductKernel, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST(ProductKernel, ThoseShapesReachEveryKindOfTile) {
  for (const bool uses_halves : {false, true}) {
    std::string steps;
    for (const ProductCase& c : kCases) {
      gpu::Machine machine = nvidia_machine(90);
      machine.multiprocessors = c.multiprocessors;
      steps += describe(lowered(c.recipe, {machine, uses_halves})) + "\n";
    }
    EXPECT_TRUE(has(steps, "slices")) << steps;
    EXPECT_TRUE(has(steps, "cluster")) << steps;
    EXPECT_EQ(has(steps, "warpgroups") && has(steps, "tensor cores"), uses_halves) << steps;
    EXPECT_TRUE(has(steps, "128x") || has(steps, "256x")) << steps;
  }
}

TEST(ProductKernel, FitsTheSmallestDevices) {
  const Recipe recipe = conv({1, 16, 20, 21}, 96, square_window(3, 1, 1));
  const auto shrink = [](gpu::Machine& machine) {
    machine.max_threads = 64;
    machine.local_bytes = 16 << 10;
  };
  gpu::Machine small;
  shrink(small);
  for (const gpu::KernelSource& source : lowered(recipe, {small}).kernels.sources) {
    EXPECT_LE(source.threads, small.max_threads);
    EXPECT_LE(source.local_bytes, small.local_bytes);
  }
  expect_on(every_device(shrink), recipe, random_examples(recipe, {{}}));
}

}  // namespace
}  // namespace kiln::testing
