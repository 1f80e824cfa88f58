#include <gtest/gtest.h>

#include "ops/draft.h"
#include "ops/guards.h"

namespace kiln {
namespace {

const auto zeros = Draft::zeros;
const auto vector = Draft::vector;

TEST(GuardsTest, BindsSymbolsAndChecksWhatItAssumed) {
  Draft d;
  const Value x = d.input({"n", "3"});
  const Value y = d.input({"n", ""});
  EXPECT_EQ(x.dim(0), y.dim(0));
  EXPECT_EQ(to_string(y.shape()), "[n, in1_1]");
  d.guards.new_symbol("found");
  EXPECT_EQ(d.guards.match({zeros({2, 3}), zeros({2, 5})}), (Bindings{2, 5, 0}));
  EXPECT_FALSE(d.guards.match({zeros({2, 3}), zeros({4, 5})}));
  EXPECT_FALSE(d.guards.match({zeros({2, 4}), zeros({2, 5})}));
  EXPECT_FALSE(d.guards.match({zeros({2, 3}), zeros({2, 0})}));
  EXPECT_FALSE(d.guards.match({zeros({2, 3}), zeros({2})}));
  EXPECT_FALSE(d.guards.match({zeros({2, 3})}));
}

TEST(GuardsTest, TheExampleOverridesAssumptions) {
  Draft d({zeros({2, 3, 0, 3})});
  EXPECT_EQ(to_string(d.input({"n", "n", "m", "n"}).shape()), "[n, n_1, 0, n_1]");
  EXPECT_TRUE(d.guards.match({zeros({4, 4, 0, 4})}));
  EXPECT_FALSE(d.guards.match({zeros({2, 3, 1, 3})}));
}

TEST(GuardsTest, AnUnknownRankNeedsARun) {
  EXPECT_THROW(Guards().add_input(std::nullopt), NeedsRun);
  EXPECT_EQ(to_string(Guards({zeros({2, 3})}).add_input(std::nullopt)), "[in0_0, in0_1]");
}

TEST(GuardsTest, AGuessStandsAndIsNotContradicted) {
  Draft d;
  const Dim n = d.input({"n"}).dim(0);
  EXPECT_FALSE(d.guards.decide(equal(n, 1), false));
  EXPECT_FALSE(d.guards.decide(equal(1, n), true));
  EXPECT_TRUE(d.guards.decide(at_least(n, 1), false));
  EXPECT_TRUE(d.guards.match({zeros({2})}));
  EXPECT_FALSE(d.guards.match({zeros({1})}));
  EXPECT_THROW(d.guards.value_of(n), NeedsRun);
  EXPECT_THROW(d.guards.input_value(0), NeedsRun);
}

TEST(GuardsTest, TheExampleAnswers) {
  Draft d({zeros({7})});
  const Dim n = d.input({"n"}).dim(0);
  EXPECT_TRUE(d.guards.example_violates(at_most(n, 6)));
  EXPECT_FALSE(d.guards.example_violates(at_most(d.guards.new_symbol("found"), -n)));
  EXPECT_TRUE(d.guards.match({zeros({1})}));
  EXPECT_TRUE(d.guards.decide(at_least(n, 4), false));
  EXPECT_EQ(d.guards.value_of(floor_div(n, 2)), 3);
  d.guards.forget_example();
  EXPECT_TRUE(d.guards.match({zeros({6})}));
  EXPECT_FALSE(d.guards.match({zeros({8})}));
}

TEST(GuardsTest, InputValuesOutliveTheExample) {
  Tensor example = vector({4, 5});
  Draft d({example});
  d.input({"2"});
  EXPECT_EQ(d.guards.input_value(0).integers(), (Sizes{4, 5}));
  d.guards.forget_example();
  example.mutable_data<int64_t>()[0] = 9;
  EXPECT_TRUE(d.guards.match({vector({4, 5})}));
  EXPECT_FALSE(d.guards.match({example}));
}

TEST(GuardsTest, InputElementsBecomeSymbols) {
  Draft d;
  d.input({"2"});
  const Dim element = d.guards.input_element(0, 1);
  EXPECT_EQ(d.guards.input_element(0, 1), element);
  EXPECT_EQ(element.evaluate(d.guards.match({vector({3, INT64_MAX})}).value()), INT64_MAX);
}

}  // namespace
}  // namespace kiln
