// Views, placement and fusion that are right one by one can still meet badly.
#include "ir/print.h"
#include "ops/matmul.h"
#include "passes/simplify.h"
#include "support/random_graph.h"
#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

constexpr uint32_t kGraphsInRound = 10;

// What `precision="f16"` specifies. After a long sum, an oracle without it would be further off
// than any share of the result allows.
void round_operands_of_products(Graph& graph) {
  for (Node& node : graph.nodes()) {
    if (!node.as<Conv>() && !node.as<MatMul>()) continue;
    Builder b(graph, node);
    for (size_t i = 0; i < 2; ++i) {
      graph.set_input(node, i, b.cast(b.cast(node.input(i), DType::F16), DType::F32));
    }
  }
}

class RandomGraphs : public ::testing::TestWithParam<uint32_t> {};

TEST_P(RandomGraphs, MatchRef) {
  const std::vector<Target> targets = every_target();
  const uint32_t first = GetParam() * kGraphsInRound;
  for (uint32_t seed = first; seed < first + kGraphsInRound && !HasFailure(); ++seed) {
    const Recipe grown = [&](Model& m) { return Grower(m, seed).grow(); };
    SCOPED_TRACE(format("seed {}:\n{}", seed, to_text(Model(grown).graph())));
    const Target& plain = targets[seed / 2 % targets.size()];
    Target target = plain;
    target.compile = [&](std::unique_ptr<Graph> graph) {
      if (seed % 2 == 0) simplify(*graph);
      return plain.compile(std::move(graph));
    };
    const std::vector<SymbolValues> sizes = {{{"n", 11}}, {{"n", 1}}, {{"n", 2}}};
    const Recipe oracle = [&](Model& m) {
      m.graph().set_outputs(grown(m));
      if (target.uses_halves) {
        if (seed % 2 == 0) simplify(m.graph());  // which folds factors into the weights
        round_operands_of_products(m.graph());
      }
      return m.graph().outputs();
    };
    expect_on({target}, grown, random_examples(oracle, sizes), 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Round, RandomGraphs, ::testing::Range(0U, 20U));

}  // namespace
}  // namespace kiln::testing
