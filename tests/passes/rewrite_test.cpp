#include "passes/rewrite.h"

#include "ops/fused.h"
#include "passes/rewrite_log.h"
#include "passes/simplified.h"

namespace kiln::testing {
namespace {

using enum Fn;

void name_source(Model& m, const std::string& name) {
  m.set_origin({std::make_shared<const SourceNode>(SourceNode{name, "Op"})});
}

std::string sources(const Node& node) {
  return join(node.origin(), [](const auto& source) { return source->name; }, " ");
}

TEST(Rewrite, MergesRepeatedNodesAndRemovesDeadOnes) {
  EXPECT_EQ(simplified({6},
                       [](Model& m, Value x) {
                         m.pointwise(Exp, {m.pointwise(Log, {x})});
                         return m.pointwise(Sub, {with(m, Max, x, 0), with(m, Max, x, 0)});
                       }),
            "max sub");
  EXPECT_EQ(simplified({6},
                       [](Model& m, Value x) {
                         return m.pointwise(Sub, {with(m, Mul, x, 0.0), with(m, Mul, x, -0.0)});
                       }),
            "mul mul sub");
}

TEST(Rewrite, MergesLargeConstantsOnlyIfTheyShareElements) {
  const Tensor large = random_tensor(DType::F32, {1000}, 1);
  const Model model([&](Model& m) {
    return Values{m.constant(large), m.constant(large), m.constant(large.clone()),
                  m.constant(large.reshaped({10, 100}))};
  });
  apply_rules(model.graph(), {});
  EXPECT_EQ(model.graph().nodes().size(), 3);
  EXPECT_EQ(model.graph().outputs()[0], model.graph().outputs()[1]);
}

TEST(Rewrite, MergesBeforeARuleCountsUses) {
  EXPECT_EQ(simplified([](Model& m) {
              const Value x = m.input({2, 3});
              const Value weights = m.weights({3, 3});
              return Values{with(m, Mul, m.matmul(x, weights), 3), m.matmul(x, weights)};
            }),
            "matmul mul");
}

TEST(Rewrite, FoldsWhatARuleMakesConstant) {
  EXPECT_EQ(simplified({3},
                       [](Model& m, Value x) {
                         const Value chosen =
                             m.pointwise(Select, {m.scalar(DType::Bool, 0), x, m.weights({3})});
                         return m.pointwise(Exp, {chosen});
                       }),
            "");
}

TEST(Rewrite, KeepsEffects) {
  EXPECT_EQ(simplified({"n"},
                       [](Model& m, Value x) {
                         m.require(at_least(x.dim(0), 2), "too short");
                         return x;
                       }),
            "check");
}

TEST(Rewrite, FreesDeadWeights) {
  const Tensor weights = random_tensor(DType::F32, {30, 30}, 1);
  const Model model([&](Model& m) {
    return Values{with(m, Mul, m.matmul(m.input({2, 30}), m.constant(weights)), 3)};
  });
  EXPECT_FALSE(weights.is_sole_owner());
  simplify(model.graph());
  EXPECT_TRUE(weights.is_sole_owner());
}

TEST(Rewrite, PassesOnOriginsAndNames) {
  const Model model([](Model& m) {
    name_source(m, "constants");
    const Value weights = m.weights({3, 3});
    const Value bias = m.weights({1, 3});
    const Value scale = m.weights({1, 3});
    name_source(m, "product");
    const Value product = m.matmul(m.input({2, 3}), weights);
    name_source(m, "bias");
    const Value sum = m.pointwise(Add, {product, bias});
    name_source(m, "scale");
    const Value result = m.pointwise(Mul, {sum, scale});
    result.set_name("scores");
    return Values{result};
  });
  simplify(model.graph());
  const Value result = model.graph().outputs()[0];
  EXPECT_EQ(result.name(), "scores");
  EXPECT_EQ(sources(*result.node()), "scale bias");
  EXPECT_EQ(sources(*result.node()->input(0).node()), "product");
}

TEST(Rewrite, AParameterKeepsItsName) {
  const Model model([](Model& m) {
    const Value x = m.input({2});
    x.set_name("in");
    const Value y = with(m, Mul, x, 1);
    y.set_name("out");
    return Values{y};
  });
  simplify(model.graph());
  EXPECT_EQ(model.graph().outputs()[0].name(), "in");
}

TEST(Rewrite, ReachesIntoRegions) {
  const Model model([](Model& m) {
    Regions regions;
    regions.push_back(Model([](Model& inner) {
                        const Value x = inner.input({3});
                        inner.pointwise(Log, {x});
                        return Values{inner.pointwise(Exp, {with(inner, Mul, x, 1)})};
                      }).take_graph());
    const Value x = m.input({3});
    return m.add_multi(Fused{{x.type()}}, {x}, std::move(regions));
  });
  EXPECT_EQ(simplify(model.graph()), 1);
  verify(model.graph());
  EXPECT_EQ(outline(*model.graph().outputs()[0].node()->regions()[0]), "exp");
}

TEST(Rewrite, IsRightAtEveryLimit) {
  const Recipe recipe = [](Model& m) {
    const Value y = m.transpose(conv3(m, m.input({1, 2, "n", 3}), 2), {0, 2, 3, 1});
    return Values{m.transpose(with(m, Div, with(m, Sub, y, 3), 4), {0, 3, 1, 2})};
  };
  const Model original(recipe);
  const Tensors inputs = original.random_inputs({{"n", 4}});
  const int64_t total = simplify(Model(recipe).graph());
  EXPECT_GT(total, 4);
  for (int64_t limit = 0; limit <= total + 1; ++limit) {
    const Model model(recipe);
    const RewriteLog log(limit);
    EXPECT_EQ(simplify(model.graph()), std::min(limit, total));
    EXPECT_EQ(log.entries().size(), std::min(limit, total));
    verify(model.graph());
    EXPECT_TRUE(is_close(model.run_ref(inputs), original.run_ref(inputs)));
  }
}

TEST(Rewrite, EndsEvenIfARuleNeverDoes) {
  const Rule swap = [](Node& node, Builder& b) {
    return b.add(node.op(), {node.input(1), node.input(0)});
  };
  const Model model(
      [](Model& m) { return Values{m.pointwise(Add, {m.input({2}), m.input({2})})}; });
  EXPECT_GT(apply_rules(model.graph(), {swap}), 1);
  verify(model.graph());
  EXPECT_EQ(outline(model.graph()), "add");
}

// Quadratic work, or recursion over the depth, would not get through these.
const Graph& after_long_chain(std::optional<Model>& model, Value (*link)(Model&, Value)) {
  model.emplace([&](Model& m) {
    Value x = m.transpose(m.input({2, 3}), {1, 0});
    for (int i = 0; i < 50'000; ++i) {
      name_source(m, std::to_string(i));
      x = link(m, x);
    }
    return Values{m.transpose(x, {1, 0})};
  });
  simplify(model->graph());
  verify(model->graph());
  return model->graph();
}

TEST(Rewrite, CollapsesALongChain) {
  std::optional<Model> model;
  const Graph& graph =
      after_long_chain(model, [](Model& m, Value x) { return with(m, Mul, x, -1); });
  EXPECT_EQ(outline(graph), "");
}

TEST(Rewrite, SinksThroughALongChain) {
  std::optional<Model> model;
  const Graph& graph =
      after_long_chain(model, [](Model& m, Value x) { return m.pointwise(Tanh, {x}); });
  EXPECT_EQ(graph.nodes().size(), 50'000);  // the two transposes are gone
}

}  // namespace
}  // namespace kiln::testing
