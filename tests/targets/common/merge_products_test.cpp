#include "passes/merge_products.h"
#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

using Head = std::function<Value(Model&, Value x)>;

Value rearranged(Model& m, Value y) { return m.transpose(y, {1, 0, 2}); }
Value product(Model& m, Value x, int64_t columns) { return m.matmul(x, m.weights({12, columns})); }
Value plain(Model& m, Value x) { return rearranged(m, product(m, x, 16)); }

Head adding(const Sizes& bias) {
  return [=](Model& m, Value x) {
    return rearranged(m, m.pointwise(Fn::Add, {product(m, x, 8), m.weights(bias)}));
  };
}

Recipe heads_of_one_input(const std::vector<Head>& heads) {
  return [=](Model& m) {
    const Value x = m.input({3, "n", 12});
    Values results;
    for (const Head& head : heads) results.push_back(head(m, x));
    return results;
  };
}

std::string merged_outline(const std::vector<Head>& heads) {
  const Recipe recipe = heads_of_one_input(heads);
  Model model(recipe);
  merge_products(model.graph());
  verify(model.graph());
  const Tensors inputs = model.random_inputs({{"n", 5}});
  EXPECT_TRUE(is_close(model.run_ref(inputs), Model(recipe).run_ref(inputs)));
  return outline(model.graph());
}

bool merges_with_plain(const Head& head) { return has(merged_outline({plain, head}), "slice"); }

TEST(MergeProducts, MakesOneProductAndOneSum) {
  EXPECT_EQ(merged_outline({plain, plain}), "matmul slice slice transpose transpose");
  EXPECT_EQ(merged_outline({adding({8}), plain, adding({8})}),
            "matmul add slice slice slice transpose transpose transpose");
}

TEST(MergeProducts, MatchesRefOnEveryTarget) {
  expect_like_ref(heads_of_one_input({adding({8}), plain, adding({8})}), {{{"n", 5}}, {{"n", 1}}});
}

TEST(MergeProducts, JoinsTheHalvesOfAGatedLayer) {
  const auto meeting_in = [](Fn fn) -> Head {
    return [=](Model& m, Value x) {
      const Value gate = product(m, x, 8);
      const Value up = product(m, x, 8);
      return m.pointwise(fn, {m.pointwise(Fn::Mul, {gate, m.pointwise(Fn::Sigmoid, {gate})}), up});
    };
  };
  EXPECT_EQ(merged_outline({meeting_in(Fn::Mul)}), "matmul slice slice sigmoid mul mul");
  EXPECT_EQ(merged_outline({meeting_in(Fn::Add)}), "matmul matmul sigmoid mul add");
}

TEST(MergeProducts, LeavesProductsThatHaveOtherEpilogues) {
  EXPECT_FALSE(merges_with_plain(adding({3, 1, 8})));
  EXPECT_FALSE(merges_with_plain([](Model& m, Value x) { return product(m, x, 8); }));
  EXPECT_FALSE(merges_with_plain(
      [](Model& m, Value x) { return rearranged(m, m.pointwise(Fn::Tanh, {product(m, x, 8)})); }));
}

TEST(MergeProducts, LeavesOtherOperands) {
  EXPECT_FALSE(
      merges_with_plain([](Model& m, Value x) { return rearranged(m, product(m, x, 6)); }));
  EXPECT_FALSE(
      merges_with_plain([](Model& m, Value x) { return plain(m, m.pointwise(Fn::Neg, {x})); }));
  EXPECT_FALSE(merges_with_plain(
      [](Model& m, Value x) { return rearranged(m, m.matmul(x, m.weights({3, 12, 8}))); }));
  EXPECT_FALSE(merges_with_plain(
      [](Model& m, Value x) { return rearranged(m, m.matmul(x, m.input({12, 8}))); }));
}

}  // namespace
}  // namespace kiln::testing
