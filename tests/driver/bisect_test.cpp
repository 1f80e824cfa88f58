#include "driver/bisect.h"
#include "ops/fused.h"
#include "ops/label.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"
#include "support/compile.h"
#include "support/model.h"

namespace kiln::testing {
namespace {

// Layers of a product and an activation, each from a source node that is named for the activation.
Values layers(Model& m) {
  Value x = m.input({"n", 8});
  for (const Fn fn : {Fn::Erf, Fn::Abs, Fn::Tanh, Fn::Sin}) {
    m.set_origin({std::make_shared<SourceNode>(SourceNode{std::string(name(fn)), "Layer"})});
    const Value product = m.matmul(x, m.weights({8, 8}));
    x = m.pointwise(fn, {m.pointwise(Fn::Neg, {m.pointwise(Fn::Neg, {product})})});
  }
  return {m.concat({x, m.transpose(m.transpose(x, {1, 0}), {1, 0})}, 1)};
}

Value mistake_tanh(Node& node, Builder& b) {
  return label(node) == "tanh" ? b.pointwise(Fn::Sigmoid, node.inputs()) : Value();
}

driver::Suspects sound_stages() {
  return {
      [] { return Model(layers).take_graph(); },
      [](Graph& graph) { driver::run_passes(graph, cpu::passes()); },
      [](std::unique_ptr<Graph> graph) { return compile(std::move(graph), cpu::make_target({})); }};
}

std::string culprit_among(const driver::Suspects& suspects) {
  const Model model(layers);
  const Tensors inputs = model.random_inputs({{"n", 3}});
  const auto run = [&](const Plan& plan) { return model.run(plan, inputs); };
  const auto agree = [](const Tensors& a, const Tensors& b) { return !!is_close(a, b); };
  return driver::bisect(suspects, run, agree).value_or("none");
}

TEST(Bisect, BlamesNothingInASoundCompiler) { EXPECT_EQ(culprit_among(sound_stages()), "none"); }

TEST(Bisect, NamesAFaultyRewriteAmongSoundOnes) {
  driver::Suspects suspects = sound_stages();
  suspects.rewrite = [](Graph& graph) {
    simplify(graph);
    apply_rules(graph, {mistake_tanh});
    fuse(graph, cpu::passes());
  };
  const int64_t number = simplify(Model(layers).graph()) + 1;
  EXPECT_GT(number, 1);
  EXPECT_EQ(culprit_among(suspects),
            format(R"(rewrite {0} of {0} (tanh to sigmoid), from node "tanh" (Layer))", number));
}

TEST(Bisect, NamesAFaultyKernel) {
  driver::Suspects suspects = sound_stages();
  suspects.compile = [](std::unique_ptr<Graph> graph) {
    for (const Node& node : graph->nodes()) {
      if (node.as<Fused>()) apply_rules(*node.regions()[0], {mistake_tanh});
    }
    return compile(std::move(graph), cpu::make_target({}));
  };
  const std::string culprit = culprit_among(suspects);
  EXPECT_TRUE(culprit.starts_with("kernel 3 of 5 (matmul, tanh), from node")) << culprit;
  EXPECT_TRUE(culprit.find(R"("tanh" (Layer))") != std::string::npos) << culprit;
}

}  // namespace
}  // namespace kiln::testing
