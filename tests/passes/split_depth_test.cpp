#include "passes/split_depth.h"

#include "passes/simplified.h"

namespace kiln::testing {
namespace {

// The outline of the graph after the rule, which is checked against the original.
std::string split(const Recipe& recipe) {
  const Model original(recipe);
  const Model model(recipe);
  split_depth(model.graph());
  verify(model.graph());
  const Tensors plain = original.random_inputs({{"n", 3}});
  for (const Tensors& inputs : {plain, with_special_values(plain)})
    EXPECT_TRUE(is_close(model.run_ref(inputs), original.run_ref(inputs)));
  return outline(model.graph());
}

std::string split(const std::vector<InputSize>& left, const std::vector<InputSize>& right,
                  DType dtype = DType::F32) {
  return split([&](Model& m) {
    const Value x = m.input(left, dtype);
    return Values{m.matmul(x, m.input(right, dtype))};
  });
}

TEST(SplitDepth, CutsLongSumsOfASmallResult) {
  EXPECT_EQ(split({3, 32768}, {32768, 2}), "reshape transpose reshape matmul reduce reshape");
  EXPECT_TRUE(split({2, 1, 3, 33001}, {1, 2, 33001, 2}).ends_with("slice slice matmul add"));
}

TEST(SplitDepth, LeavesOtherProducts) {
  EXPECT_EQ(split({3, 32767}, {32767, 2}), "matmul");
  EXPECT_EQ(split({"n", 32768}, {32768, 2}), "matmul");
  EXPECT_EQ(split({3, "n"}, {"n", 2}), "matmul");
  EXPECT_EQ(split({3, 32768}, {32768, 2}, DType::F64), "matmul");
  const Recipe with_weights = [](Model& m) {
    return Values{m.matmul(m.input({3, 32768}), m.weights({32768, 2}))};
  };
  EXPECT_EQ(split(with_weights), "matmul");
}

}  // namespace
}  // namespace kiln::testing
