#include "ir/graph.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "ir/print.h"

namespace kiln {
namespace {

struct First {
  Dim tag;

  static constexpr std::string_view kName = "first";
  void fields(Fields& f) const { f.add("tag", tag); }
  Types infer(const Types& inputs) const { return {inputs[0]}; }
  void evaluate(Evaluation& e) const { e.set_output(0, e.input(0)); }
};

class GraphTest : public testing::Test {
 protected:
  Node& add(Values inputs, int tag = 0, Node* before = nullptr) {
    return graph.insert(before, First{tag}, std::move(inputs), {});
  }

  Graph graph;
  Value x = graph.add_parameter({DType::F32, {2}}, "x");
  Value y = graph.add_parameter({DType::F32, {2}});
};

TEST_F(GraphTest, UsersFollowEveryEdit) {
  Node& twice = add({x, x});
  Node& mixed = add({y, x});
  Node& once = add({x});
  graph.set_outputs({x, once.output()});
  EXPECT_EQ(x.use_count(), 5);

  graph.erase(twice);
  EXPECT_EQ(x.users().size(), 2);
  graph.replace_uses(x, y);
  EXPECT_EQ(x.use_count(), 0);
  EXPECT_EQ(mixed.inputs(), (Values{y, y}));
  EXPECT_EQ(graph.outputs()[0], y);
  EXPECT_TRUE(y.is_output());

  graph.set_input(mixed, 0, x);
  graph.erase(mixed);
  EXPECT_EQ(y.users(), std::vector<Node*>{&once});
  EXPECT_EQ(x.use_count(), 0);
}

TEST_F(GraphTest, RefusesToEraseWhatIsUsed) {
  Node& node = add({x});
  graph.set_outputs({node.output()});
  EXPECT_THROW(graph.erase(node), Error);
  EXPECT_THROW(add({Value()}), Error);
}

TEST_F(GraphTest, PrintsInOrder) {
  Node& last = add({x}, 2);
  add({y}, 1, &last);
  graph.set_outputs({last.output()});
  EXPECT_EQ(to_text(graph),
            "graph(%0 \"x\": f32[2], %1: f32[2]) {\n"
            "  %2: f32[2] = first{tag=1}(%1)\n"
            "  %3: f32[2] = first{tag=2}(%0)\n"
            "  return %3\n"
            "}\n");
}

TEST_F(GraphTest, GraphvizEscapesNames) {
  x.set_name("a\"b");
  add({x});
  const std::string dot = to_graphviz(graph);
  EXPECT_NE(dot.find(R"(label="input a\"b")"), std::string::npos) << dot;
  EXPECT_NE(dot.find(R"(v0 -> v2 [label="f32[2]"])"), std::string::npos) << dot;
}

TEST(OpTest, ListsItsSymbolicAttributes) {
  const Dim n(Symbol{0, "n", 1, 9, true});
  EXPECT_EQ(Op(First{n + 1}).symbolic_dims(), Shape{n + 1});
  EXPECT_TRUE(Op(First{3}).symbolic_dims().empty());
}

TEST(OriginTest, MergesWithoutRepeats) {
  const auto cut = std::make_shared<const SourceNode>(SourceNode{"head/cut", "Split, opset 11"});
  Origin origin = {cut};
  merge_into(origin, {cut});
  EXPECT_EQ(to_string(origin), "node \"head/cut\" (Split, opset 11)");
}

}  // namespace
}  // namespace kiln
