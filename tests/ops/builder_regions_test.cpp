#include <gtest/gtest.h>

#include "ops/check.h"
#include "ops/constant.h"
#include "ops/draft.h"

namespace kiln {
namespace {

TEST(Regions, CaptureAValueOnceAndThroughEachLevel) {
  Draft d;
  const Value x = d.input({"n"});
  Graph middle_graph;
  Graph inner_graph;
  Builder middle(middle_graph, d.b);
  Builder inner(inner_graph, middle);
  inner.pointwise(Fn::Add, {x, x});
  EXPECT_EQ(middle.captures(), Values{x});
  EXPECT_EQ(inner.captures(), middle_graph.parameters());
  EXPECT_EQ(inner_graph.parameters().size(), 1);
}

TEST(Regions, CopyConstantsAndSizesSoThatTheyFold) {
  Draft d;
  const Dim n = d.input({"n"}).dim(0);
  Graph region;
  Builder inner(region, d.b);
  const Value sum = inner.pointwise(Fn::Add, {d.b.from_dims({n}), d.integers({2})});
  EXPECT_TRUE(inner.captures().empty());
  ASSERT_NE(sum.made_by<DimTensor>(), nullptr);
  EXPECT_EQ(inner.dims(sum), Shape{n + 2});
}

TEST(Regions, SeeThroughCapturesButNotThroughTheirOwnParameters) {
  Draft d({Draft::vector({5})});
  const Value x = d.input({"1"});
  Graph region;
  Builder inner(region, d.b);
  const Value own = region.add_parameter(x.type());
  const Value negated = inner.pointwise(Fn::Neg, {x});
  EXPECT_EQ(inner.dims(negated), Shape{-d.b.dims(x)[0]});
  EXPECT_EQ(inner.known(negated).integers(), Sizes{-5});
  EXPECT_FALSE(inner.binds_part_of(inner.dims(negated)[0]));
  EXPECT_TRUE(inner.binds_part_of(inner.dims(own)[0]));
  EXPECT_THROW(inner.known(own), Error);
}

TEST(Regions, KeepTheirChecksToThemselves) {
  Draft d({Draft::zeros({2})});
  const Dim n = d.input({"n"}).dim(0);
  Graph region;
  Builder inner(region, d.b);
  inner.require(at_least(n, 3), "too short");
  EXPECT_NE(region.nodes().back().as<Check>(), nullptr);
  EXPECT_EQ(d.count<Check>(), 0);
  EXPECT_THROW(d.b.require(at_least(n, 3), "too short"), Error);
}

}  // namespace
}  // namespace kiln
