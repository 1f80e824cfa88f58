// Subgraphs, and the variables that they share.
#include "compose/shapes.h"
#include "import/tf/flow.h"
#include "import/tflite/lower.h"
#include "import/tflite/registry.h"

namespace kiln::tflite {
namespace {

class Handle final : public tf::Object {
 public:
  explicit Handle(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  std::string describe() const override { return format("the variable \"{}\"", name_); }

 private:
  std::string name_;
};

Items var_handle(const Node& node, Builder&) {
  const std::string container = node.text("container");
  const std::string name = node.text("shared_name");
  return {Item(std::make_shared<Handle>(container.empty() ? name : container + "/" + name))};
}

const Handle& handle_of(const Node& node) {
  const auto* handle = node.item(0).as<Handle>();
  if (handle == nullptr) fail("input 0 must be a variable, but is {}", node.item(0).describe());
  return *handle;
}

Value read_variable(const Node& node, Builder&) {
  const Variables& variables = node.scope().variables();
  const auto found = variables.find(handle_of(node).name());
  if (found == variables.end()) fail("{} has no first value", handle_of(node).describe());
  return found->second;
}

Items assign_variable(const Node& node, Builder&) {
  node.scope().variables()[handle_of(node).name()] = node.input(1);
  return {};
}

// Opening the model has run it.
Items call_once(const Node&, Builder&) { return {}; }

// A region takes and gives the variables after its own items.
Items with_variables(Items items, const Variables& variables) {
  for (const auto& [name, value] : variables) items.emplace_back(value);
  return items;
}

Items without_variables(Items items, Variables& variables) {
  for (auto last = variables.rbegin(); last != variables.rend(); ++last, items.pop_back())
    last->second = items.back().tensor();
  return items;
}

// A variable that gets its first value inside stays there.
Items call_in_region(const Node& node, Builder& b, std::string_view subgraph, const Items& items) {
  Variables known = node.scope().variables();
  const Items arguments = without_variables(items, known);
  Variables inside = known;
  const Items results = node.scope().call(node.integer(subgraph), b, inside, arguments);
  for (auto& [name, value] : known) value = inside.at(name);
  return with_variables(results, known);
}

Items if_else(const Node& node, Builder& b) {
  const Value condition = as_scalar(b, node.input(0));
  Variables& variables = node.scope().variables();
  const Items operands = with_variables({node.items().begin() + 1, node.items().end()}, variables);
  const auto branch = [&](Builder& inner, int taken) {
    return call_in_region(node, inner, taken == 1 ? "then" : "else", operands);
  };
  return without_variables(tf::branch_on(b, condition, node.scope().freedom(), branch), variables);
}

Items repeat(const Node& node, Builder& b) {
  Variables& variables = node.scope().variables();
  const auto test = [&](Builder& inner, const Items& items) {
    const Items results = call_in_region(node, inner, "cond", items);
    const Items unchanged(items.end() - std::ssize(variables), items.end());
    const auto same = [](const Item& x, const Item& y) { return x.tensor() == y.tensor(); };
    if (results.size() != 1 + unchanged.size() ||
        !std::equal(unchanged.begin(), unchanged.end(), results.begin() + 1, same)) {
      fail("the condition must give one result, and change no variable");
    }
    return as_scalar(inner, with_merged_cases(inner, results[0]).tensor());
  };
  const auto step = [&](Builder& inner, const Items& items) {
    return call_in_region(node, inner, "body", items);
  };
  const Items start = with_variables(node.items(), variables);
  return without_variables(tf::while_loop(b, start, test, step), variables);
}

Items composite(const Node& node, Builder& b) {
  Scope& scope = node.scope();
  return scope.call(node.integer("decomposition"), b, scope.variables(), node.items());
}

}  // namespace

Operators control_operators() {
  using enum Option::Kind;
  constexpr Operands kStored = Operands::Stored;
  return {
      {"ASSIGN_VARIABLE", assign_variable, {}, kStored},
      {"CALL_ONCE", call_once, {{"init", Subgraph}}},
      {"IF", if_else, {{"then", Subgraph}, {"else", Subgraph}}, kStored},
      {"READ_VARIABLE", read_variable},
      {"STABLEHLO_COMPOSITE", composite, {{}, {"decomposition", Subgraph}}, kStored},
      {"VAR_HANDLE", var_handle, {{"container", Text}, {"shared_name", Text}}},
      {"WHILE", repeat, {{"cond", Subgraph}, {"body", Subgraph}}, kStored},
  };
}

}  // namespace kiln::tflite
