#include "passes/group.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "support/model.h"

namespace kiln::testing {
namespace {

Role role(const Node& node) {
  if (node.as<MatMul>()) return Role::Anchor;
  if (node.as<Pointwise>()) return Role::Pointwise;
  if (node.as<Gather>()) return Role::Lookup;
  return node.as<Reduce>() ? Role::Reduction : Role::Alone;
}

// Groups the recipe, checks that its values are unchanged, and spells the kernels: "matmul add |
// neg".
std::string kernels(const Recipe& recipe, size_t max_nodes = 48,
                    std::optional<size_t> max_tensors = {}) {
  const Model before(recipe);
  const Model after(recipe);
  group(after.graph(), {role, max_nodes, max_tensors});
  verify(after.graph());
  const Tensors inputs = before.random_inputs();
  EXPECT_TRUE(is_close(after.run_ref(inputs), before.run_ref(inputs), 0));
  std::vector<std::string> found;
  for (const Node& node : after.graph().nodes()) {
    if (!node.regions().empty()) found.push_back(outline(*node.regions()[0]));
  }
  return join(found, [](const std::string& text) { return text; }, " | ");
}

Value product(Model& m, Value x) { return m.matmul(x, m.weights({4, 4})); }
Value neg(Model& m, Value x) { return m.pointwise(Fn::Neg, {x}); }
Value add(Model& m, Value a, Value b) { return m.pointwise(Fn::Add, {a, b}); }

TEST(Group, AnAnchorTakesWhatFollowsButNotWhatPrecedes) {
  EXPECT_EQ(kernels([](Model& m) {
              const Value y = product(m, neg(m, m.input({3, 4})));
              return Values{add(m, y, neg(m, y))};
            }),
            "neg | matmul neg add");
}

TEST(Group, TwoAnchorsStayApart) {
  EXPECT_EQ(kernels([](Model& m) {
              const Value x = m.input({3, 4});
              const Value first = product(m, x);
              return Values{add(m, first, product(m, x))};
            }),
            "matmul | matmul add");
}

TEST(Group, APathThroughAnotherKernelMakesNoCycle) {
  EXPECT_EQ(kernels([](Model& m) {
              const Value y = neg(m, m.input({4, 4}));
              return Values{add(m, y, m.transpose(y, {1, 0}))};
            }),
            "neg | add");
}

TEST(Group, ABroadcastOperandIsNotComputedAgainForEachElement) {
  EXPECT_EQ(kernels([](Model& m) {
              const Value row = neg(m, m.input({1, 4}));
              return Values{add(m, row, m.input({3, 4}))};
            }),
            "neg | add");
}

TEST(Group, ReductionsShareAKernelOnlyOverTheSameAxes) {
  const auto two_reductions = [](int second_axis) {
    return kernels([=](Model& m) {
      const Value x = neg(m, m.input({4, 4}));
      const Value centred = add(m, x, neg(m, m.reduce(Reduction::Max, x, {1})));
      return Values{m.reduce(Reduction::Sum, centred, {second_axis})};
    });
  };
  EXPECT_EQ(two_reductions(1), "neg reduce neg add reduce");
  EXPECT_EQ(two_reductions(0), "neg reduce neg add | reduce");
}

TEST(Group, AReductionDoesNotJoinAnAnchor) {
  EXPECT_EQ(kernels([](Model& m) {
              return Values{m.reduce(Reduction::Sum, product(m, m.input({3, 4})), {1})};
            }),
            "matmul | reduce");
}

TEST(Group, ALookupFusesWithItsIndicesButNotItsData) {
  EXPECT_EQ(kernels([](Model& m) {
              const Value data = neg(m, m.input({200}));
              return Values{m.gather(data, {0}, {neg(m, m.input({200}, DType::I64))})};
            }),
            "neg | neg gather");
}

TEST(Group, KernelsHaveABoundedSize) {
  EXPECT_EQ(kernels([](Model& m) { return Values{neg(m, neg(m, neg(m, m.input({4}))))}; }, 2),
            "neg neg | neg");
}

TEST(Group, KernelsReadAndWriteABoundedNumberOfTensors) {
  const Recipe two_in_and_two_out = [](Model& m) {
    const Value x = m.input({4});
    const Value sum = add(m, neg(m, x), x);
    return Values{sum, add(m, sum, m.input({4}))};
  };
  EXPECT_EQ(kernels(two_in_and_two_out, 48, 4), "neg add add");
  EXPECT_EQ(kernels(two_in_and_two_out, 48, 3), "neg add | add");
}

}  // namespace
}  // namespace kiln::testing
