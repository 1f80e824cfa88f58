#include <gtest/gtest.h>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/constant.h"
#include "ops/draft.h"
#include "ops/movement.h"

namespace kiln {
namespace {

const auto zeros = Draft::zeros;
const auto vector = Draft::vector;

// 0, 1, ... with a length that only a step can tell: the one element of a float input.
Value data_dependent_range(Draft& d) { return d.b.iota(d.b.dims(d.input({}, DType::F32))[0]); }
Tensor length(double value) { return Tensor::from_doubles(DType::F32, {}, {value}); }

TEST(BuilderTest, SkipsWhatDoesNothing) {
  Draft d;
  const Value x = d.input({"n", "1"});
  const Value zero = d.b.scalar(DType::I64, 0);
  for (const Value same :
       {d.b.reshape(x, x.shape()), d.b.transpose(x, {0, 1}), d.b.cast(x, DType::I64),
        d.b.broadcast(x, x.shape()), d.b.slice(x, 0, 0, x.dim(0)), d.b.concat({x}, 0),
        d.b.reduce(Reduction::Sum, x, {1}), d.b.pad(x, {0, 0}, {0, 0}, zero)}) {
    EXPECT_EQ(same, x);
  }
  EXPECT_EQ(d.graph->nodes().size(), 1);
}

TEST(BuilderTest, RejectsBadOperands) {
  Draft d;
  const Value x = d.input({"2", "3"}, DType::F32);
  EXPECT_EQ(Draft::error_of([&] { d.b.reshape(x, {7}); }),
            "cannot reshape [2, 3] to [7]: their element counts differ");
  EXPECT_THROW(d.b.reshape(x, {-2, -3}), Error);
  EXPECT_THROW(d.b.slice(x, 1, 2, 2), Error);
  EXPECT_THROW(d.b.slice(x, 1, 0, 2, -1), Error);
  EXPECT_THROW(d.b.slice(x, 2, 0, 1), Error);
  EXPECT_THROW(d.b.broadcast(x, {4, 3}), Error);
  EXPECT_THROW(d.b.concat({}, 0), Error);
  EXPECT_THROW(d.b.concat({x, d.b.transpose(x, {1, 0})}, 0), Error);
  EXPECT_THROW(d.b.matmul(x, x), Error);
  EXPECT_THROW(d.b.pool(Reduction::Max, x, {{2}, {1}, {1}, {0}, {0}}), Error);
  EXPECT_THROW(d.b.pointwise(Fn::Add, {x, Value()}), Error);
}

TEST(BuilderTest, ChecksAtRunTimeWhatItCannotProve) {
  Draft d;
  const Value x = d.input({"n"});
  d.b.require(at_least(x.dim(0), 1), "proved");
  d.b.slice(x, 0, 0, min(x.dim(0), 8));
  d.b.slice(x, 0, 1, floor_div(x.dim(0), 2), 2);
  EXPECT_EQ(d.count<Check>(), 0);
  d.b.require(at_least(x.dim(0), 3), "only {} elements", {x.dim(0)});
  d.b.require(at_most(3, x.dim(0)), "again");
  EXPECT_EQ(d.count<Check>(), 1);
  EXPECT_EQ(d.run(x, {vector({1, 2, 3})}).count(), 3);
  EXPECT_TRUE(Draft::error_of([&] { d.run(x, {vector({1, 2})}); }).ends_with("only 2 elements"));
}

TEST(BuilderTest, FailsAtOnceWhereTheExampleWould) {
  Draft d({zeros({2})});
  const Dim n = d.input({"n"}).dim(0);
  EXPECT_EQ(Draft::error_of([&] { d.b.require(at_least(n, 3), "only {} elements", {n}); }),
            "only 2 elements");
}

TEST(BuilderTest, AWindowMustFit) {
  Draft d;
  const Value x = d.input({"1", "c", "w"}, DType::F32);
  const Value weights = d.b.constant(Tensor::from_doubles(DType::F32, {1, 1, 3}, {1, 1, 1}));
  const Value y = d.b.conv(x, weights, {{3}, {1}, {1}, {0}, {0}}, 1);
  const auto ones = [](int64_t c, int64_t w) {
    return Tensor::from_integers(DType::F32, {1, c, w}, Sizes(c * w, 1));
  };
  EXPECT_EQ(d.run(y, {ones(1, 4)}).integers(), (Sizes{3, 3}));
  EXPECT_THROW(d.run(y, {ones(1, 2)}), Error);
  EXPECT_THROW(d.run(y, {ones(2, 4)}), Error);
}

TEST(BuilderTest, ARewriteChecksAndInsertsInPlace) {
  Draft d;
  const Value x = d.input({"n"});
  const Value y = d.input({"m"});
  Node& negate = *d.b.pointwise(Fn::Neg, {x}).node();
  d.graph->set_input(negate, 0, Builder(*d.graph, negate).pointwise(Fn::Add, {x, y}));
  EXPECT_EQ(d.run(negate.output(), {vector({1, 2}), vector({10})}).integers(), (Sizes{-11, -12}));
}

TEST(AlignTest, AssumesThatInputSizesAreEqual) {
  Draft d;
  const Value x = d.input({"n"});
  const Value sum = d.b.pointwise(Fn::Add, {x, d.input({"m"})});
  EXPECT_EQ(d.graph->nodes().size(), 1);
  EXPECT_EQ(d.run(sum, {vector({1, 2}), vector({10, 20})}).integers(), (Sizes{11, 22}));
  EXPECT_FALSE(d.guards.match({zeros({1}), zeros({2})}));
}

TEST(AlignTest, SpecialisesOnWhichSizesAreOne) {
  for (int ones = 0; ones < 8; ++ones) {
    const auto operand = [&](int i, const Sizes& values) {
      return vector((ones >> i & 1) != 0 ? Sizes{values[0]} : values);
    };
    const Tensors example = {operand(0, {1, 0}), operand(1, {10, 11}), operand(2, {20, 21})};
    Draft d(example);
    const Values in = {d.input({"a"}), d.input({"b"}), d.input({"c"})};
    const Value result = d.b.pointwise(Fn::Select, {d.b.cast(in[0], DType::Bool), in[1], in[2]});
    Sizes expected = {10};
    if (ones != 7)
      expected.push_back(example[example[0].integers().back() != 0 ? 1 : 2].integers().back());
    EXPECT_EQ(d.run(result, example).integers(), expected);
    EXPECT_EQ(d.count<Broadcast>(), 0);
  }
}

TEST(AlignTest, AnErrorShowsBothShapes) {
  Draft d({zeros({4, 2}), zeros({4, 3})});
  const Values operands = {d.input({"4", "n"}), d.input({"4", "3"})};
  EXPECT_EQ(Draft::error_of([&] { d.b.align(operands); }),
            "shapes [4, 2] and [4, 3] do not broadcast");
}

TEST(AlignTest, LeavesSizesFromDataToRunTime) {
  Draft d;
  const Value x = data_dependent_range(d);
  const Value sum = d.b.pointwise(Fn::Add, {x, data_dependent_range(d)});
  EXPECT_EQ(d.run(sum, {length(3), length(3)}).integers(), (Sizes{0, 2, 4}));
  EXPECT_EQ(d.run(sum, {length(1), length(3)}).integers(), (Sizes{0, 1, 2}));
  EXPECT_EQ(d.run(sum, {length(2), length(1)}).integers(), (Sizes{0, 1}));
  EXPECT_EQ(d.run(sum, {length(0), length(1)}).count(), 0);
  EXPECT_THROW(d.run(sum, {length(2), length(3)}), Error);
  EXPECT_EQ(d.b.pointwise(Fn::Add, {x, d.integers({5, 6})}).shape(), Shape{2});
}

TEST(AlignTest, CoversBatchAxesAndIndices) {
  const Tensors example = {zeros({1, 2, 3}), zeros({4, 3, 5}), zeros({1, 7, 5})};
  Draft d(example);
  const Value a = d.b.cast(d.input({"n", "2", "3"}), DType::F32);
  const Value product = d.b.matmul(a, d.b.cast(d.input({"m", "3", "5"}), DType::F32));
  const Value picked = d.b.gather(product, {1}, {d.input({"k", "7", "5"})});
  EXPECT_EQ(d.run(picked, example).sizes(), (Sizes{4, 7, 5}));
}

TEST(DimsTest, InputElementsCanBeDecided) {
  Draft d;
  const Value x = d.input({"2"});
  const Shape dims = d.b.dims(x);
  EXPECT_EQ(d.b.dims(x), dims);
  EXPECT_FALSE(d.b.decide(equal(dims[1], -1), false));
  EXPECT_TRUE(d.graph->nodes().empty());
  EXPECT_FALSE(d.guards.match({vector({3, -1})}));
}

TEST(DimsTest, KeepsTheConstantsAroundData) {
  Draft d;
  const Value count = d.b.reduce(Reduction::Sum, d.input({"n"}), {0});
  const Value twice = d.b.pointwise(Fn::Add, {count, count});
  const Shape dims = d.b.dims(d.b.concat({d.integers({1}), twice, d.integers({64})}, 0));
  EXPECT_EQ(dims, (Shape{1, 2 * d.b.dims(count)[0], 64}));
  EXPECT_EQ(d.count<Bind>(), 1);
  EXPECT_TRUE(d.b.decide(at_least(dims[1], 0), true));
  EXPECT_EQ(d.run(d.b.from_dims(dims), {vector({2, 3})}).integers(), (Sizes{1, 10, 64}));
  EXPECT_THROW(d.run(count, {vector({-2})}), Error);
}

TEST(DimsTest, DoesNotLookThroughFractions) {
  Draft d;
  const Value x = d.input({}, DType::F32);
  const Shape dims = d.b.dims(d.b.cast(d.b.pointwise(Fn::Add, {x, x}), DType::I64));
  EXPECT_EQ(d.run(d.b.from_dims(dims), {length(1.5)}).integers(), Sizes{3});
  EXPECT_THROW(d.b.dims(d.input({"n"})), Error);
}

TEST(KnownTest, SpecialisesOnAnAnswerAndNotOnItsSymbols) {
  Draft d({zeros({5})});
  const Value size = d.b.from_dim(d.input({"n"}).dim(0));
  EXPECT_EQ(d.b.known(d.b.pointwise(Fn::Equal, {size, d.b.scalar(DType::I64, 1)})).integers(),
            Sizes{0});
  EXPECT_TRUE(d.guards.match({zeros({9})}));
  EXPECT_FALSE(d.guards.match({zeros({1})}));
}

TEST(KnownTest, EvaluatesLongChainsFromSmallInputs) {
  Draft d({vector({1, 2})});
  const Value x = d.input({"2"});
  Value sum = x;
  for (int i = 0; i < 20000; ++i) sum = d.b.pointwise(Fn::Add, {sum, x});
  EXPECT_EQ(d.b.known(sum).integers(), (Sizes{20001, 40002}));
  EXPECT_FALSE(d.guards.match({vector({1, 3})}));
}

TEST(KnownTest, FollowsBoundSizesAndTheirChecks) {
  Draft d({length(3)});
  const Value range = data_dependent_range(d);
  EXPECT_EQ(d.b.known(range.dim(0) + 1), 4);
  EXPECT_EQ(d.b.known(range).integers(), (Sizes{0, 1, 2}));
  EXPECT_THROW(d.b.known(d.b.slice(range, 0, 2, 5)), Error);
}

TEST(KnownTest, WaitsForARunOnlyIfOneCouldTell) {
  Draft d;
  const Value small = d.input({"1"});
  const Value large = d.input({"5000"});
  EXPECT_THROW(d.b.known(small), NeedsRun);
  EXPECT_THROW(d.b.known(d.b.pointwise(Fn::Add, {small, large})), Error);
}

}  // namespace
}  // namespace kiln
