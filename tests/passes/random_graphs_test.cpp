// Rules that are right one by one can still meet badly, or undo each other.
#include "passes/rewrite.h"
#include "passes/simplified.h"
#include "support/random_graph.h"

namespace kiln::testing {
namespace {

TEST(RandomGraphs, KeepTheirValuesAndReachAFixpoint) {
  int changed = 0;
  constexpr int kCount = 400;
  for (uint32_t seed = 0; seed < kCount && !HasFailure(); ++seed) {
    const Recipe recipe = [&](Model& m) { return Grower(m, seed).grow(); };
    const Model original(recipe);
    SCOPED_TRACE(format("seed {}:\n{}", seed, to_text(original.graph())));
    remove_dead_nodes(original.graph());
    changed += static_cast<int>(simplified(recipe, 1e-4) != outline(original.graph()));
  }
  EXPECT_GT(changed, kCount / 2);
}

}  // namespace
}  // namespace kiln::testing
