// Control flow. Scope builds the regions of the first generation, whose nodes only pass items on.
#include "compose/expr.h"
#include "import/tf/flow.h"
#include "import/tf/lower.h"
#include "import/tf/nesting.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

Items pass_on(const Node& node, Builder&) { return {node.item(0)}; }

Items to_each_branch(const Node& node, Builder&) {
  return Items(branch_count(node.proto()), node.item(0));
}

// A Merge that closes no conditional has all of its inputs.
Items merge(const Node& node, Builder& b) { return {node.item(0), b.scalar(DType::I32, 0)}; }

// A scalar is true unless it is zero, and any other tensor unless it is empty.
Value truth_of(Builder& b, Value x) {
  if (x.rank() == 0) return b.cast(x, DType::Bool);
  return b.from_dim(min(element_count(x.shape()), 1), DType::Bool);
}

Items operands(const Node& node) { return {node.items().begin() + 1, node.items().end()}; }

Items if_else(const Node& node, Builder& b) {
  return branch_on(
      b, truth_of(b, node.input(0)), node.scope().freedom(), [&](Builder& inner, int branch) {
        return node.call(branch == 1 ? "then_branch" : "else_branch", inner, operands(node));
      });
}

Items one_of(const Node& node, Builder& b) {
  const std::vector<proto::FunctionName>& functions = node.list("branches").functions;
  const int count = static_cast<int>(functions.size());
  return branch_among(b, node.input(0), count, node.scope().freedom(),
                      [&](Builder& inner, int branch) {
                        return node.call(functions[branch], inner, operands(node));
                      });
}

Items repeat(const Node& node, Builder& b) {
  const auto test = [&](Builder& where, const Items& variables) {
    const Items results = node.call("cond", where, variables);
    if (results.size() != 1) fail("the condition gives {} results, and not one", results.size());
    return truth_of(where, with_merged_cases(where, results[0]).tensor());
  };
  return while_loop(b, node.items(), test, [&](Builder& body, const Items& variables) {
    return node.call("body", body, variables);
  });
}

}  // namespace

Operators control_operators() {
  return {
      {"Case", one_of},
      {"Enter", pass_on},
      {"Exit", pass_on},
      {"If", if_else},
      {"LoopCond", pass_on},
      {"Merge", merge},
      {"NextIteration", pass_on},
      {"RefEnter", pass_on},
      {"RefSwitch", to_each_branch},
      {"StatelessCase", one_of},
      {"StatelessIf", if_else},
      {"StatelessWhile", repeat},
      {"Switch", to_each_branch},
      {"While", repeat},
      {"_SwitchN", to_each_branch},
  };
}

}  // namespace kiln::tf
