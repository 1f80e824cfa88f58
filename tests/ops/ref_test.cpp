#include "targets/ref/ref.h"

#include "ops/constant.h"
#include "ops/evaluation.h"
#include "ops/fused.h"
#include "ops/indexing.h"
#include "ops/matmul.h"
#include "ops/pointwise.h"

namespace kiln::evaluation {
namespace {

using enum DType;

Value add(Graph& graph, const Op& op, const Values& inputs, const std::string& name = "n",
          Regions regions = {}) {
  const Origin origin = {std::make_shared<SourceNode>(SourceNode{name, "Kind"})};
  return graph.insert(nullptr, op, inputs, origin, std::move(regions)).output();
}

// Tells whether the tensor that `watched` refers to is still alive when it runs.
struct IsAlive {
  std::weak_ptr<const void>* watched;

  static constexpr std::string_view kName = "is_alive";
  void fields(Fields& /*f*/) const {}
  Types infer(const Types& /*inputs*/) const { return {{Bool, {1}}}; }
  void evaluate(Evaluation& e) const { e.set_output(0, integers(Bool, {!watched->expired()})); }
};

struct MakeWatched {
  std::weak_ptr<const void>* watched;

  static constexpr std::string_view kName = "make_watched";
  void fields(Fields& /*f*/) const {}
  Types infer(const Types& /*inputs*/) const { return {{F32, {}}}; }
  void evaluate(Evaluation& e) const {
    const auto element = std::make_shared<float>(1);
    *watched = element;
    e.set_output(0, Tensor(F32, {}, element.get(), element));
  }
};

TEST(Ref, RunsAndProfiles) {
  const auto graph = std::make_shared<Graph>();
  const Value x = graph->add_parameter({F32, {symbol(0), 2}});
  const Value weights = add(*graph, Constant{f32({2, 1}, {1, 10})}, {});
  const Value y = add(*graph, MatMul{}, {x, weights});
  graph->set_outputs({add(*graph, Pointwise{Fn::Add}, {y, y}), y, x, weights});

  Bindings bindings = {2};
  Profile profile;
  const auto plan = ref::compile(graph);
  plan->run({counting({2, 2})}, bindings, {&profile});
  const Tensors results = plan->run({counting({2, 2})}, bindings, {&profile});
  EXPECT_TRUE(same(results[0], f32({2, 1}, {20, 64})));
  EXPECT_TRUE(same(results[1], f32({2, 1}, {10, 32})));
  EXPECT_TRUE(same(results[2], counting({2, 2})));
  EXPECT_TRUE(same(results[3], f32({2, 1}, {1, 10})));
  ASSERT_EQ(profile.size(), 2);
  EXPECT_EQ(profile[0].flops, 16);
  EXPECT_EQ(profile[1].kernel, "add");
  EXPECT_TRUE(profile[1].is_fallback);
}

TEST(Ref, FreesAValueAfterItsLastUse) {
  std::weak_ptr<const void> watched;
  const auto graph = std::make_shared<Graph>();
  const Value x = add(*graph, MakeWatched{&watched}, {});
  const Value before = add(*graph, IsAlive{&watched}, {});
  add(*graph, Pointwise{Fn::Neg}, {x});
  graph->set_outputs({before, add(*graph, IsAlive{&watched}, {})});

  Bindings bindings;
  const Tensors results = ref::compile(graph)->run({}, bindings, {});
  EXPECT_TRUE(same(results[0], integers(Bool, {1})));
  EXPECT_TRUE(same(results[1], integers(Bool, {0})));
}

TEST(Ref, RunsRegionsAndNamesTheNodeThatFails) {
  const Type index{I64, {1}};
  Regions regions;
  Graph& body = *regions.emplace_back(std::make_unique<Graph>());
  const Value table = add(body, Constant{floats({5, 6})}, {});
  body.set_outputs({add(body, Gather{{0}}, {table, body.add_parameter(index)}, "inner")});
  const auto graph = std::make_shared<Graph>();
  graph->set_outputs({add(*graph, Fused{{{F32, {1}}}}, {graph->add_parameter(index)}, "outer",
                          std::move(regions))});

  Bindings bindings;
  const auto plan = ref::compile(graph);
  EXPECT_TRUE(same(plan->run({integers(I64, {1})}, bindings, {})[0], floats({6})));
  EXPECT_TRUE(fails_with("node \"inner\" (Kind): index 2",
                         [&] { plan->run({integers(I64, {2})}, bindings, {}); }));
}

}  // namespace
}  // namespace kiln::evaluation
