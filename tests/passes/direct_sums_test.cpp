#include "passes/direct_sums.h"

#include "passes/simplified.h"

namespace kiln::testing {
namespace {

using Tail = std::function<Value(Model&, Value)>;

// Which convolutions are direct, in order, where `tail` follows the first: "10".
std::string direct_before(const Tail& tail) {
  const Recipe recipe = [&](Model& m) {
    return Values{tail(m, conv3(m, m.input({1, 2, 5, 5}), 2))};
  };
  const Model model(recipe);
  keep_compared_sums_direct(model.graph());
  verify(model.graph());
  const Tensors inputs = model.random_inputs();
  EXPECT_TRUE(is_close(model.run_ref(inputs), Model(recipe).run_ref(inputs), 0));
  std::string marks;
  for (const Node& node : model.graph().nodes()) {
    if (const auto* conv = node.as<Conv>()) marks += conv->is_direct ? '1' : '0';
  }
  return marks;
}

Value below_zero(Model& m, Value x, Value arm) {
  return m.pointwise(Fn::Select, {with(m, Fn::Less, x, 0), arm, x});
}

TEST(DirectSums, AreKeptInFrontOfAStep) {
  const std::vector<Tail> tails = {
      [](Model& m, Value y) { return with(m, Fn::Equal, y, 9); },
      [](Model& m, Value y) { return with(m, Fn::Less, y, 0); },
      [](Model& m, Value y) { return m.pointwise(Fn::Floor, {with(m, Fn::Mul, y, 3)}); },
      [](Model& m, Value y) { return m.cast(m.transpose(y, {0, 2, 3, 1}), DType::I32); },
      [](Model& m, Value y) { return below_zero(m, y, m.scalar(DType::F32, 1)); },
      [](Model& m, Value y) { return below_zero(m, y, m.input({1, 2, 5, 5})); },
      [](Model& m, Value y) {
        return m.pointwise(Fn::Equal, {y, m.pool(Reduction::Max, y, square_window(3, 1, 1))});
      }};
  for (size_t i = 0; i < tails.size(); ++i) EXPECT_EQ(direct_before(tails[i]), "1") << i;
}

TEST(DirectSums, AreNotNeededForActivationsOrTestsOfFiniteness) {
  const std::vector<Tail> tails = {
      [](Model& m, Value y) { return with(m, Fn::Max, y, 0); },
      [](Model& m, Value y) { return below_zero(m, y, with(m, Fn::Mul, y, 0.1)); },
      [](Model& m, Value y) { return below_zero(m, y, m.scalar(DType::F32, 0)); },
      [](Model& m, Value y) { return m.pointwise(Fn::Equal, {y, y}); },
      [](Model& m, Value y) { return with(m, Fn::Less, m.pointwise(Fn::Abs, {y}), kInf); }};
  for (size_t i = 0; i < tails.size(); ++i) EXPECT_EQ(direct_before(tails[i]), "0") << i;
}

TEST(DirectSums, EndAtTheNextProductButFollowAResidual) {
  EXPECT_EQ(direct_before([](Model& m, Value y) { return with(m, Fn::Less, conv3(m, y, 2), 1); }),
            "01");
  EXPECT_EQ(direct_before([](Model& m, Value y) {
              return with(m, Fn::Less, m.pointwise(Fn::Add, {y, conv3(m, y, 2)}), 1);
            }),
            "11");
}

}  // namespace
}  // namespace kiln::testing
