// Views, placement and fusion that are right one by one can still meet badly.
#include "ir/print.h"
#include "passes/simplify.h"
#include "support/random_graph.h"
#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

TEST(RandomGraphs, MatchRef) {
  const std::vector<cpu::Options> machines = every_vector_width();
  for (uint32_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    const Recipe recipe = [&](Model& m) { return Grower(m, seed).grow(); };
    const Model oracle(recipe);
    SCOPED_TRACE(format("seed {}:\n{}", seed, to_text(oracle.graph())));
    Model model(recipe);
    if (seed % 2 == 0) simplify(model.graph());
    cpu::fuse(model.graph());
    verify(model.graph());
    const auto plan = cpu::compile(model.take_graph(), machines[seed % machines.size()]);
    for (const int64_t n : {11, 1, 2}) {
      const Tensors inputs = oracle.random_inputs({{"n", n}});
      EXPECT_TRUE(is_close(model.run(*plan, inputs), oracle.run_ref(inputs), 1e-4)) << "n = " << n;
    }
  }
}

}  // namespace
}  // namespace kiln::testing
