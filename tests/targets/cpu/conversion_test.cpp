#include <algorithm>

#include "ops/constant.h"
#include "ops/quantize.h"
#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

using enum DType;

template <class T>
int64_t count_of(const Graph& graph) {
  int64_t count = 0;
  for (const Node& node : graph.nodes()) {
    count += node.as<T>() != nullptr ? 1 : 0;
    for (const auto& region : node.regions()) count += count_of<T>(*region);
  }
  return count;
}

DType type_of_largest_constant(const Graph& graph) {
  Tensor largest(Bool, {0});
  for (const Node& node : graph.nodes()) {
    const auto* constant = node.as<Constant>();
    if (constant != nullptr && constant->value.count() > largest.count()) largest = constant->value;
  }
  return largest.dtype();
}

TEST(CpuConversion, QuantisedWeightsStayNarrow) {
  const Recipe recipe = [](Model& m) {
    const Value weights = m.add(
        Dequantize{}, m.align({m.weights({64, 48}, I8), m.scalar(F32, 0.25), m.scalar(I8, 3)}));
    return Values{m.matmul(m.input({5, 64}), weights)};
  };
  Model model(recipe);
  EXPECT_EQ(count_of<Dequantize>(model.graph()), 1);
  fuse(model.graph(), cpu::passes());
  EXPECT_EQ(count_of<Dequantize>(model.graph()), 0);
  EXPECT_EQ(size_of(type_of_largest_constant(model.graph())), 1);
  expect_like_ref(recipe);
}

TEST(CpuConversion, HalvesAreConvertedOnlyAtTheEnds) {
  const Recipe recipe = [](Model& m) {
    Value x = m.input({8, 8}, F16);
    for (int layer = 0; layer < 3; ++layer) {
      x = m.transpose(m.pointwise(Fn::Tanh, {m.matmul(x, m.weights({8, 8}, F16))}), {1, 0});
    }
    return Values{x};
  };
  Model model(recipe);
  fuse(model.graph(), cpu::passes());
  EXPECT_EQ(count_of<Cast>(model.graph()), 2);
  EXPECT_EQ(type_of_largest_constant(model.graph()), F32);
  expect_like_ref(recipe, {{}}, 1e-2);  // ref rounds after every op
}

TEST(CpuConversion, AnEmbeddingTableStaysNarrow) {
  Model model([](Model& m) {
    const Value rows = m.gather(m.weights({100, 8}, BF16), {0}, {m.input({3, 1}, I64)});
    return Values{m.pointwise(Fn::Exp, {rows})};
  });
  fuse(model.graph(), cpu::passes());
  EXPECT_EQ(type_of_largest_constant(model.graph()), BF16);
}

}  // namespace
}  // namespace kiln::testing
