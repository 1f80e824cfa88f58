#include "ops/verify.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "ops/control.h"
#include "ops/fused.h"
#include "ops/node_dims.h"
#include "ops/rules.h"

namespace kiln {
namespace {

// Rewrites may respell a size, so only a provable difference counts.
bool agree(const Type& a, const Type& b) {
  return a.dtype == b.dtype &&
         std::equal(a.shape.begin(), a.shape.end(), b.shape.begin(), b.shape.end(), may_agree);
}

void verify_types(const char* what, const Types& actual, const Types& expected) {
  if (std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), agree)) return;
  const auto spell = [](const Type& type) { return to_string(type); };
  fail("its {} are ({}), but should be ({})", what, join(actual, spell), join(expected, spell));
}

// Where `outputs` has one of the symbols that the region's node binds, any size will do.
void verify_region(const Graph& region, const Types& parameters, Types outputs,
                   const Shape& symbols = {}) {
  verify_types("region's parameters", types_of(region.parameters()), parameters);
  const Types actual = types_of(region.outputs());
  for (size_t i = 0; i < std::min(actual.size(), outputs.size()); ++i) {
    for (int axis = 0; axis < std::min(actual[i].rank(), outputs[i].rank()); ++axis) {
      Dim& size = outputs[i].shape[axis];
      if (std::count(symbols.begin(), symbols.end(), size) > 0) size = actual[i].shape[axis];
    }
  }
  verify_types("region's outputs", actual, outputs);
}

const Graph& only_region(const Node& node) {
  if (node.regions().size() != 1)
    fail("it has {} regions, but should have one", node.regions().size());
  return *node.regions()[0];
}

void verify_fused(const Node& node) {
  verify_region(only_region(node), types_of(node.inputs()), types_of(node.outputs()));
}

void verify_if(const Node& node, const If& op) {
  if (node.regions().size() != 2)
    fail("it has {} regions, but should have two", node.regions().size());
  const Types inputs = types_of(node.inputs());
  const auto middle = inputs.begin() + 1 + op.first_captures;
  const Types parameters[] = {{inputs.begin() + 1, middle}, {middle, inputs.end()}};
  for (size_t i = 0; i < 2; ++i) {
    const Graph& branch = *node.regions()[i];
    const bool only_fails = branch.outputs().empty();
    verify_region(branch, parameters[i], only_fails ? Types() : op.results, op.symbols);
  }
}

void verify_loop(const Node& node, const Loop& op) {
  const Types inputs = types_of(node.inputs());
  Types parameters = {{DType::I64, {}}};
  parameters.insert(parameters.end(), op.carried.begin(), op.carried.end());
  parameters.insert(parameters.end(), inputs.begin() + op.first_capture(), inputs.end());
  Types outputs(op.has_condition ? 1 : 0, {DType::Bool, {}});
  outputs.insert(outputs.end(), op.carried.begin(), op.carried.end());
  for (const Type& stack : op.stacked)
    outputs.push_back({stack.dtype, {stack.shape.begin() + 1, stack.shape.end()}});
  verify_region(only_region(node), parameters, outputs, op.symbols);
}

class Verifier {
 public:
  explicit Verifier(const Verifier* outer) : outer_(outer) {}

  void verify(const Graph& graph) {
    for (const Value parameter : graph.parameters()) {
      verify_symbols(parameter.shape());
      uses_[parameter];
    }
    for (const Node& node : graph.nodes()) {
      with_context([&] { return format("{} of {}", node.op().name(), to_string(node.origin())); },
                   [&] { verify(node); });
    }
    for (const Value output : graph.outputs()) {
      if (!uses_.contains(output)) fail("an output is not defined in its graph");
      ++uses_[output].as_output;
    }
    for (auto& [value, uses] : uses_) verify_uses(value, uses);
  }

 private:
  struct Uses {
    std::vector<const Node*> users;
    size_t as_output = 0;
  };

  void verify(const Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!uses_.contains(node.input(i))) fail("input {} is not defined before it in its graph", i);
      uses_[node.input(i)].users.push_back(&node);
    }
    verify_types("results", types_of(node.outputs()), node.op().infer(types_of(node.inputs())));
    for (const Dim& dim : node.op().binds()) {
      const Symbol* symbol = dim.as_symbol();
      if (symbol == nullptr || is_bound(*symbol))
        fail("it binds {}, which has a value already", to_string(dim));
      bound_.insert(symbol->id);
    }
    verify_symbols(symbolic_dims(node));
    for (const auto& region : node.regions()) Verifier(this).verify(*region);
    if (node.as<Fused>() != nullptr) verify_fused(node);
    if (const auto* op = node.as<If>()) verify_if(node, *op);
    if (const auto* op = node.as<Loop>()) verify_loop(node, *op);
    for (const Value result : node.outputs()) uses_[result];
  }

  static void verify_uses(Value value, Uses& uses) {
    std::vector<const Node*> listed(value.users().begin(), value.users().end());
    std::sort(listed.begin(), listed.end(), std::less());
    std::sort(uses.users.begin(), uses.users.end(), std::less());
    if (listed != uses.users || value.use_count() != listed.size() + uses.as_output) {
      fail("a value of type {} lists other uses than it has in its graph", to_string(value.type()));
    }
  }

  void verify_symbols(const Shape& dims) const {
    for (const Dim& dim : dims) {
      if (dim.from_inputs()) continue;
      for (const Symbol* symbol : dim.symbols()) {
        if (!is_bound(*symbol)) fail("the size {} is used before it is bound", symbol->name);
      }
    }
  }

  bool is_bound(const Symbol& symbol) const {
    return symbol.from_inputs || bound_.contains(symbol.id) ||
           (outer_ != nullptr && outer_->is_bound(symbol));
  }

  const Verifier* outer_;
  std::unordered_map<Value, Uses> uses_;  // of each value that is defined so far
  std::unordered_set<int> bound_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(nullptr).verify(graph); }

}  // namespace kiln
