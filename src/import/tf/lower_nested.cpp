// Building the conditionals and loops that Nesting finds.
#include <algorithm>

#include "base/error.h"
#include "compose/expr.h"
#include "compose/shapes.h"
#include "import/tf/flow.h"
#include "import/tf/lower.h"
#include "import/tf/nesting.h"

namespace kiln::tf {
namespace {

std::vector<int> nodes_of(const proto::Endpoints& endpoints) {
  std::vector<int> nodes;
  for (const proto::Endpoint endpoint : endpoints) nodes.push_back(endpoint.node);
  return nodes;
}

}  // namespace

Items Scope::build_inside(int context, Builder& b, const proto::Endpoints& inputs,
                          const Items& arguments, const proto::Endpoints& outputs,
                          std::vector<int> effects) {
  Scope inner(model_, graph_, b, streams_, freedom_, path_);
  inner.nesting_ = nesting_;
  inner.outer_ = this;
  for (size_t i = 0; i < inputs.size(); ++i) inner.define(inputs[i], arguments[i]);
  for (const int node : nodes_of(outputs)) effects.push_back(node);
  inner.import_all(nesting_->needed(context, std::move(effects)));
  b.set_origin(origin_);
  return inner.items(outputs);
}

void Scope::import_conditional(const std::vector<int>& merges) {
  const proto::Endpoints& sources = graph_.nodes[merges[0]].inputs;
  const int some_branch = nesting_->context_of(sources[0]);
  const int first_branch = some_branch - nesting_->context(some_branch).branch;
  const int count = static_cast<int>(sources.size());
  const auto input_from = [&](int merge, int branch) {
    const proto::Endpoints& inputs = graph_.nodes[merge].inputs;
    return std::find_if(inputs.begin(), inputs.end(), [&](proto::Endpoint input) {
      return nesting_->context_of(input) == first_branch + branch;
    });
  };

  const auto build = [&](Builder& b, int branch) {
    proto::Endpoints outputs;
    std::vector<int> effects;
    for (const int merge : merges) {
      outputs.push_back(*input_from(merge, branch));
      for (const int node : graph_.nodes[merge].control_inputs) effects.push_back(node);
    }
    return build_inside(first_branch + branch, b, {}, {}, outputs, std::move(effects));
  };
  const Value selector =
      with_merged_cases(b_, item(nesting_->context(first_branch).selector)).tensor();
  const Items results = selector.dtype() == DType::Bool && count == 2
                            ? branch_on(b_, selector, freedom_, build)
                            : branch_among(b_, selector, count, freedom_, build);

  // The second output says which input had a value.
  const Expr taken = Expr(b_, as_scalar(b_, selector)).cast(DType::I32);
  for (size_t i = 0; i < merges.size(); ++i) {
    const auto place = [&](int branch) {
      return taken.like(static_cast<double>(input_from(merges[i], branch) -
                                            graph_.nodes[merges[i]].inputs.begin()));
    };
    Expr index = place(count - 1);
    for (int branch = 0; branch + 1 < count; ++branch)
      index = select(equal(taken, branch), place(branch), index);
    define({merges[i], 0}, results[i]);
    define({merges[i], 1}, Value(index));
  }
}

void Scope::import_loop(const std::vector<int>& exits) {
  const int frame = nesting_->context_of(graph_.nodes[exits[0]].inputs[0]);
  std::vector<int> roots;
  roots.reserve(exits.size());
  for (const int exit : exits) roots.push_back(graph_.nodes[exit].inputs[0].node);

  proto::Endpoints variables;
  proto::Endpoints firsts;
  proto::Endpoints nexts;
  proto::Endpoints conditions;
  for (const int index : nesting_->needed(frame, roots, true)) {
    const proto::Node& node = graph_.nodes[index];
    if (node.op == "LoopCond") conditions.push_back({index, 0});
    if (nesting_->role_of(index) != Nesting::Role::LoopVariable) continue;
    variables.push_back({index, 0});
    for (const proto::Endpoint input : node.inputs)
      (nesting_->is_back_edge(input) ? nexts : firsts).push_back(input);
  }
  if (conditions.size() != 1)
    fail("the loop must have one LoopCond, but has {}", conditions.size());

  const Items results = while_loop(
      b_, items(firsts),
      [&](Builder& b, const Items& now) {
        return with_merged_cases(b, build_inside(frame, b, variables, now, conditions)[0]).tensor();
      },
      [&](Builder& b, const Items& now) { return build_inside(frame, b, variables, now, nexts); });

  for (const int exit : exits) {
    const proto::Node& gate = graph_.nodes[nesting_->source_of(graph_.nodes[exit].inputs[0]).node];
    const auto variable = branch_count(gate) > 0 ? std::find(variables.begin(), variables.end(),
                                                             nesting_->source_of(gate.inputs[0]))
                                                 : variables.end();
    if (variable == variables.end())
      fail("Exit \"{}\" must read the Switch of a loop variable", graph_.nodes[exit].name);
    define({exit, 0}, results[variable - variables.begin()]);
  }
}

}  // namespace kiln::tf
