#include "ops/verify.h"

#include <gtest/gtest.h>

#include "ops/constant.h"
#include "ops/draft.h"
#include "ops/fused.h"
#include "ops/movement.h"

namespace kiln {
namespace {

class VerifyTest : public testing::Test, public Draft {
 protected:
  void expect_fault(const char* words) {
    const std::string message = error_of([&] { verify(*graph); });
    EXPECT_NE(message.find(words), std::string::npos) << message;
  }

  // Fuses a negation of the region's parameter, or else of `operand`.
  void add_fused(const Type& result, Value operand = {}) {
    Regions regions;
    Graph& region = *regions.emplace_back(std::make_unique<Graph>());
    const Value parameter = region.add_parameter(x.type());
    region.set_outputs(
        region.insert(nullptr, Pointwise{Fn::Neg}, {operand ? operand : parameter}, {}).outputs());
    b.add_multi(Fused{{result}}, {x}, std::move(regions));
  }

  const Value x = input({"2"});
  const Value first = b.pointwise(Fn::Neg, {x});
  const Value second = b.pointwise(Fn::Abs, {x});
};

TEST_F(VerifyTest, AcceptsRegionsAndRespelledSizes) {
  add_fused(x.type());
  graph->set_input(*first.node(), 0, input({"n"}));
  EXPECT_NO_THROW(verify(*graph));
}

TEST_F(VerifyTest, FindsAUseBeforeItsDefinition) {
  graph->set_input(*first.node(), 0, second);
  expect_fault("input 0 is not defined");
}

TEST_F(VerifyTest, FindsAStaleType) {
  graph->set_input(*first.node(), 0, input({"3"}));
  expect_fault("its results are (i64[2]), but should be (i64[3])");
}

TEST_F(VerifyTest, FindsAnUnboundSymbolInAnAttribute) {
  b.add(Slice{{b.new_symbol("start")}, {1}, {1}}, {x});
  expect_fault("start is used before it is bound");
}

TEST_F(VerifyTest, FindsASymbolThatIsBoundTwice) {
  const Shape symbols = {b.new_symbol("a"), b.new_symbol("b")};
  b.add(Bind{symbols}, {x});
  b.add(Bind{symbols}, {first});
  expect_fault("has a value already");
}

TEST_F(VerifyTest, FindsARegionThatReachesOutside) {
  add_fused(x.type(), x);
  expect_fault("input 0 is not defined");
}

TEST_F(VerifyTest, FindsARegionOfTheWrongType) {
  add_fused({DType::F32, {2}});
  expect_fault("region's outputs");
}

TEST_F(VerifyTest, FindsAUserInAnotherGraph) {
  Graph other;
  other.insert(nullptr, Pointwise{Fn::Neg}, {first}, {});
  expect_fault("lists other uses");
}

}  // namespace
}  // namespace kiln
