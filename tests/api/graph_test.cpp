#include <gtest/gtest.h>

#include "graphkiln/c_graph.h"
#include "graphkiln/graphkiln.h"

namespace graphkiln::test {
namespace {

TEST(Graph, TellsTypesAndKeepsNoHoldOnAView) {
  std::vector<float> weights(2 * 4096, 2);
  Graph graph;
  const GraphValue x = graph.input("x", DType::F32, std::vector<Dim>{"n", 2});
  const GraphValue w = graph.constant(Tensor::view(DType::F32, {2, 4096}, weights.data()));
  const GraphValue y = graph.op("Cast", {graph.op("MatMul", {x, w})}, {{"to", DType::I32}});
  EXPECT_EQ(y.type().value().shape, (std::vector<Dim>{"n", 4096}));
  EXPECT_THROW(graph.op("MatMul", {w, w}), Error);
  graph.output("y", y);
  const Model model = compile(graph);
  weights.assign(weights.size(), 0);

  const Model loaded = load(model.to_bytes());
  const std::vector<float> row = {1, 2};
  const Values results = loaded.run({{"x", Tensor::view(DType::F32, {1, 2}, row.data())}});
  EXPECT_EQ(results.at("y").tensor().elements<int32_t>().back(), 6);
}

TEST(Graph, ACompositionMayReuseItsBuffer) {
  float buffer = 0;
  const Composition shift = [&](Graph& body, const GraphValues& x, const Attributes& attributes) {
    buffer = static_cast<float>(std::get<int64_t>(attributes.at("by")));
    return GraphValues{
        body.op("Add", {x[0], body.constant(Tensor::view(DType::F32, {}, &buffer))})};
  };
  Graph graph;
  GraphValues x = {graph.input("x", DType::F32, std::vector<Dim>{})};
  for (const int by : {1, 10}) x = graph.add({"Shift", x, {{"by", by}}, 1, "mine"});
  graph.output("y", x[0]);
  const Model model = compile(graph, {.custom_ops = {{"mine", "Shift", shift}}});
  EXPECT_EQ(model.run({{"x", Tensor(DType::F32, {})}}).at(0).tensor().elements<float>()[0], 11);
}

TEST(CGraph, AttributesReadBackByKind) {
  graphkiln_attributes* attributes = nullptr;
  ASSERT_EQ(graphkiln_attributes_create(&attributes), GRAPHKILN_OK);
  const std::array<int64_t, 2> pair = {3, 4};
  const std::array<const char*, 2> words = {"a", "b"};
  graphkiln_attributes_set_int(attributes, "one", 7);
  graphkiln_attributes_set_ints(attributes, "pair", pair.data(), 2);
  graphkiln_attributes_set_floats(attributes, "none", nullptr, 0);
  graphkiln_attributes_set_strings(attributes, "words", words.data(), 2);
  size_t count = 9;
  EXPECT_EQ(*graphkiln_attributes_ints(attributes, "one", nullptr), 7);
  EXPECT_EQ(graphkiln_attributes_ints(attributes, "pair", &count)[1], 4);
  EXPECT_EQ(count, 2);
  EXPECT_NE(graphkiln_attributes_floats(attributes, "none", &count), nullptr);
  EXPECT_EQ(count, 0);
  EXPECT_EQ(graphkiln_attributes_floats(attributes, "one", nullptr), nullptr);
  EXPECT_STREQ(graphkiln_attributes_string(attributes, "words", 1), "b");
  EXPECT_EQ(graphkiln_attributes_string(attributes, "words", 2), nullptr);
  EXPECT_EQ(graphkiln_attributes_set_int(attributes, nullptr, 1), GRAPHKILN_MISUSE);
  graphkiln_attributes_destroy(attributes);
}

TEST(CGraph, ACallbacksErrorNamesTheNode) {
  graphkiln_graph* graph = nullptr;
  graphkiln_options* options = nullptr;
  graphkiln_model* model = nullptr;
  const graphkiln_graph_value* x = nullptr;
  const graphkiln_dim size = {.name = "n"};
  ASSERT_EQ(graphkiln_graph_create(0, &graph), GRAPHKILN_OK);
  ASSERT_EQ(graphkiln_graph_input(graph, "x", {GRAPHKILN_F32, &size, 1}, &x), GRAPHKILN_OK);
  EXPECT_STREQ(graphkiln_graph_value_type(x)->shape[0].name, "n");
  ASSERT_EQ(graphkiln_graph_op(graph, "mine", "Op", &x, 1, nullptr, &x, 1), GRAPHKILN_OK);
  EXPECT_EQ(graphkiln_graph_value_type(x), nullptr);
  graphkiln_graph_output(graph, "y", x);

  graphkiln_options_create(&options);
  const graphkiln_types same = [](void*, auto* inputs, size_t, auto*,
                                  auto* outputs) -> const char* {
    *outputs = *inputs;
    return nullptr;
  };
  const graphkiln_function failing = [](void*, auto*, size_t, auto*, auto*) { return "no luck"; };
  graphkiln_options_add_host_function(options, "mine", "Op", 1, same, failing, nullptr);
  ASSERT_EQ(graphkiln_compile_graph(graph, options, &model), GRAPHKILN_OK);

  const char* name = "x";
  const int64_t length = 2;
  graphkiln_value* input = nullptr;
  graphkiln_value* output = nullptr;
  graphkiln_tensor_create(GRAPHKILN_F32, &length, 1, &input);
  EXPECT_EQ(graphkiln_run(model, &name, &input, 1, &output, 1), GRAPHKILN_ERROR);
  EXPECT_STREQ(graphkiln_last_error(), "<graph>: node \"Op_1\" (mine.Op, opset 1): no luck");
  graphkiln_value_destroy(input);
  graphkiln_model_destroy(model);
  graphkiln_options_destroy(options);
  graphkiln_graph_destroy(graph);
}

}  // namespace
}  // namespace graphkiln::test
