#include <gtest/gtest.h>

#include "base/error.h"
#include "compose/left_open.h"
#include "import/common/variants.h"
#include "ir/node_budget.h"

namespace kiln::testing {
namespace {

using Levels = std::vector<Freedom>;

// The levels at which an import is tried that makes three nodes, calls `note`, and fails.
Levels attempts(void (*note)()) {
  Graph graph;
  Guards guards;
  Builder b(graph, guards);
  Levels levels;
  const auto build = [&](Builder& fresh, Freedom freedom) -> Flattened<Value> {
    for (int i = 0; i < 3; ++i) fresh.scalar(DType::F32, i);
    levels.push_back(freedom);
    note();
    fail("a fault");
  };
  EXPECT_THROW(with_most_freedom(b, Freedom::None, build), Error);
  return levels;
}

TEST(Attempts, OnlyWhatWasLeftOpenIsFixed) {
  using enum Freedom;
  EXPECT_EQ(attempts([] {}), Levels({RanksAndLengths}));
  EXPECT_EQ(attempts(LeftOpen::note_rank), Levels({RanksAndLengths, Lengths}));
  EXPECT_EQ(attempts(LeftOpen::note_length), Levels({RanksAndLengths, None}));
}

TEST(Attempts, EachHasTheWholeNodeBudget) {
  const NodeBudget budget(4);
  EXPECT_EQ(attempts(LeftOpen::note_length).size(), 2);
}

}  // namespace
}  // namespace kiln::testing
