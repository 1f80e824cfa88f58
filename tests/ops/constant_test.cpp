#include "ops/constant.h"

#include "ops/check.h"
#include "ops/evaluation.h"

namespace kiln::evaluation {
namespace {

using enum DType;

TEST(Constant, PrintsAFewValuesExactly) {
  EXPECT_EQ(Op(Constant{floats({0.1, -0.0, kNaN})}).attributes(),
            "type=f32[3], values=[0.1, -0, nan]");
  EXPECT_EQ(Op(Constant{integers(U64, {-1})}).attributes(),
            "type=u64[1], values=[18446744073709551615]");
  EXPECT_EQ(Op(Constant{counting({17})}).attributes(), "type=f32[17]");
}

TEST(DimTensor, HoldsTheSizesOfTheRun) {
  EXPECT_TRUE(same(run(DimTensor{F32, {2}, {symbol(0) * 2, -1}}, {}, {}, {3}), floats({6, -1})));
  EXPECT_TRUE(rejects(DimTensor{I64, {2}, {1}}, {}, "do not fill"));
}

TEST(Iota, Counts) {
  EXPECT_TRUE(same(run(Iota{symbol(0)}, {}, {}, {3}), integers(I64, {0, 1, 2})));
  EXPECT_TRUE(fails_with("negative", [] { run(Iota{symbol(0) - 1}, {}, {}, {0}); }));
}

TEST(Bind, GivesEachElementToASymbol) {
  const Bind bind{{symbol(1), symbol(0)}};
  Bindings bindings(2);
  evaluate(bind, {integers(I32, {4, 5})}, {}, bindings);
  EXPECT_EQ(bindings, (Bindings{5, 4}));
  EXPECT_TRUE(fails_with("2 sizes are needed",
                         [&] { evaluate(bind, {integers(I32, {4})}, {}, bindings); }));
  EXPECT_TRUE(rejects(bind, {{F32, {2}}}, "must be integers"));
}

TEST(Check, FillsInItsMessage) {
  const Check check{equal(symbol(0), 2), "{x} has {}, not {}", {symbol(0), 2}};
  EXPECT_NO_THROW(check.enforce({2}));
  EXPECT_TRUE(fails_with("{x} has 3, not 2", [&] { check.enforce({3}); }));
}

}  // namespace
}  // namespace kiln::evaluation
