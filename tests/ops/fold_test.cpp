#include "ops/fold.h"

#include <gtest/gtest.h>

#include "ops/constant.h"
#include "ops/draft.h"
#include "ops/movement.h"

namespace kiln {
namespace {

class FoldTest : public testing::Test, public Draft {
 protected:
  Value filled(const Sizes& sizes) {
    return b.constant(
        Tensor::from_doubles(DType::F32, sizes, std::vector<double>(element_count(sizes), 1)));
  }

  static std::string folded(Value x) {
    const auto* dims = x.made_by<DimTensor>();
    return dims != nullptr ? to_string(dims->elements) : "not folded";
  }

  const Dim n = input({"n"}).dim(0);
  const Dim m = input({"m"}).dim(0);
};

TEST_F(FoldTest, EvaluatesConstants) {
  const Value sum = b.pointwise(Fn::Add, {integers({1, 2}), b.scalar(DType::I64, 10)});
  ASSERT_NE(constant_of(sum), nullptr);
  EXPECT_EQ(constant_of(sum)->integers(), (Sizes{11, 12}));
  EXPECT_FALSE(fold(sum.node()->op(), {}));
  EXPECT_THROW(b.gather(sum, {0}, {integers({2})}), Error);
}

TEST_F(FoldTest, AReshapedConstantSharesItsElements) {
  const Value weights = filled({400, 400});
  EXPECT_EQ(constant_of(b.reshape(weights, {160000}))->data(), constant_of(weights)->data());
}

TEST_F(FoldTest, DeclinesLargeResultsAndLongWork) {
  EXPECT_NE(constant_of(b.iota(100)), nullptr);
  EXPECT_EQ(constant_of(b.iota(5000)), nullptr);
  EXPECT_EQ(constant_of(b.broadcast(filled({1}), {100, 100})), nullptr);
  EXPECT_EQ(constant_of(b.pointwise(Fn::Mul, {filled({300, 1}), filled({1, 300})})), nullptr);
  EXPECT_EQ(constant_of(b.matmul(filled({200, 200}), filled({200, 200}))), nullptr);
  EXPECT_NE(constant_of(b.matmul(filled({20, 20}), filled({20, 20}))), nullptr);
  EXPECT_NE(constant_of(b.pad(filled({300, 300}), {0, 0}, {0, 300}, filled({}))), nullptr);
}

TEST_F(FoldTest, DeclinesSymbolicAttributes) {
  EXPECT_NE(b.slice(integers({1, 2, 3}), 0, n, 1).made_by<Slice>(), nullptr);
  EXPECT_NE(b.slice(b.from_dims({n, m, 3}), 0, n, 1).made_by<Slice>(), nullptr);
  EXPECT_NE(b.pad(integers({1}), {n}, {3 - n}, b.scalar(DType::I64, 0)).made_by<Pad>(), nullptr);
}

TEST_F(FoldTest, MovesSizes) {
  const Value shape = b.from_dims({n, 3, m, 8});
  EXPECT_EQ(folded(b.gather(shape, {0}, {integers({-2, 0})})), "[m, n]");
  EXPECT_EQ(folded(b.slice(shape, 0, 2, 2, -1)), "[m, 3]");
  EXPECT_EQ(folded(b.concat({integers({-1}), shape}, 0)), "[-1, n, 3, m, 8]");
  EXPECT_EQ(folded(b.transpose(b.reshape(shape, {2, 2}), {1, 0})), "[n, m, 3, 8]");
  EXPECT_EQ(folded(b.pad(shape, {1}, {0}, b.from_dim(m))), "[m, n, 3, m, 8]");
  EXPECT_EQ(folded(b.broadcast(b.from_dim(n), {2})), "[n, n]");
  EXPECT_EQ(folded(b.reduce(Reduction::Product, b.reshape(shape, {2, 2}), {0})), "[n*m, 24]");
  EXPECT_EQ(constant_of(b.slice(shape, 0, 1, 2, 2))->integers(), (Sizes{3, 8}));
  EXPECT_EQ(folded(b.gather(shape, {0}, {b.from_dims({n})})), "not folded");
  EXPECT_THROW(b.gather(shape, {0}, {integers({4})}), Error);
}

TEST_F(FoldTest, ReplacesMinusOneAsExportersDo) {
  const Value shape = b.from_dims({n, -1});
  const Value is_kept = b.pointwise(Fn::Equal, {shape, b.scalar(DType::I64, -1)});
  EXPECT_EQ(folded(b.pointwise(Fn::Select, {is_kept, integers({1, 1}), shape})), "[n, 1]");
}

TEST_F(FoldTest, FloatsFoldOnlyWhileTheyAreWhole) {
  const Value size = b.cast(b.from_dims({n}), DType::F32);
  const auto with = [&](Fn fn, Value x, double y) {
    return b.pointwise(fn, {x, b.scalar(DType::F32, y)});
  };
  EXPECT_EQ(folded(b.cast(b.pointwise(Fn::Floor, {with(Fn::Mul, size, 2)}), DType::I64)), "[2*n]");
  EXPECT_EQ(folded(with(Fn::Div, with(Fn::Mul, size, 4), 2)), "[2*n]");
  EXPECT_EQ(folded(with(Fn::Mul, size, 0.5)), "not folded");
  EXPECT_EQ(folded(with(Fn::Div, size, 2)), "not folded");
  EXPECT_EQ(folded(with(Fn::Min, size, 1e30)), "not folded");
}

TEST_F(FoldTest, DeclinesWhatWouldWrapOrRound) {
  EXPECT_EQ(folded(b.cast(b.from_dims({n}), DType::U8)), "not folded");
  EXPECT_EQ(folded(b.cast(b.from_dims({n}), DType::F16)), "not folded");
  EXPECT_EQ(folded(b.cast(b.from_dims({-n}), DType::U64)), "not folded");
  EXPECT_EQ(folded(b.cast(b.from_dims({n, INT64_MAX}), DType::I32)), "not folded");
  EXPECT_EQ(folded(b.pointwise(Fn::Add, {b.from_dims({n + 1}), integers({INT64_MAX})})),
            "not folded");
  EXPECT_EQ(folded(b.pointwise(Fn::And, {b.from_dims({n}), integers({1})})), "not folded");
}

TEST_F(FoldTest, ArithmeticOnSizesMatchesPlainEvaluation) {
  const Value x = b.from_dims({n - 4, n, -n, m - 3, 7});
  const Value y = b.from_dims({m - 3, m, 2, m - 3, n - 4});
  const Value p = b.cast(x, DType::Bool);
  const Value q = b.cast(y, DType::Bool);
  std::vector<std::pair<Op, Values>> cases = {{Cast{DType::Bool}, {x}},
                                              {Pointwise{Fn::Neg}, {x}},
                                              {Pointwise{Fn::Abs}, {x}},
                                              {Pointwise{Fn::Not}, {p}},
                                              {Pointwise{Fn::Select}, {p, x, y}}};
  for (const Fn fn : {Fn::Add, Fn::Sub, Fn::Mul, Fn::Div, Fn::Rem, Fn::Min, Fn::Max, Fn::Equal,
                      Fn::Less, Fn::LessEqual}) {
    cases.push_back({Pointwise{fn}, {x, y}});
  }
  for (const Fn fn : {Fn::And, Fn::Or, Fn::Xor}) cases.push_back({Pointwise{fn}, {p, q}});
  for (const Reduction r : {Reduction::Sum, Reduction::Min, Reduction::Max})
    cases.push_back({Reduce{r, {0}}, {x}});

  for (const auto& [op, inputs] : cases) {
    const Value result = b.add(op, inputs);
    ASSERT_NE(result.made_by<DimTensor>(), nullptr) << op.attributes();
    for (int point = 0; point < 81; ++point) {
      Bindings bindings = {1 + point / 9, 1 + point % 9};
      const auto value_of = [&](Value v) {
        return evaluate(v.node()->op(), {}, {v.type()}, bindings)[0];
      };
      Tensors tensors;
      for (const Value operand : inputs) tensors.push_back(value_of(operand));
      ASSERT_EQ(value_of(result).integers(),
                evaluate(op, tensors, {result.type()}, bindings)[0].integers())
          << op.attributes() << " at " << to_string(bindings);
    }
  }
}

}  // namespace
}  // namespace kiln
