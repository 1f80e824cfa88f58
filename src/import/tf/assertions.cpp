#include "import/tf/assertions.h"

#include <algorithm>

#include "import/tf/data_type.h"
#include "import/tf/inspect.h"
#include "import/tf/registry.h"
#include "import/tf/schedule.h"
#include "import/tf/support.h"
#include "import/tf/text.h"

namespace kiln::tf {
namespace {

bool takes_complex(const proto::Node& node) {
  const auto is_among = [&](const Operators& family) {
    return std::ranges::count(family, node.op, &Operator::name) > 0;
  };
  return find_complex_overload(node) != nullptr || is_among(complex_operators()) ||
         is_among(fourier_operators());
}

// A constant of any type may be passed on, so only the node that computes on it counts.
bool is_unsupported(const proto::Node& node) {
  if (node.op == "Const" || forwards_input(node)) return false;
  const auto is_unsupported_type = [&](const auto& attribute) {
    const auto* type = std::get_if<proto::DataType>(&attribute.second);
    if (type == nullptr || *type == kResource || *type == kVariant) return false;
    return part_type(*type) ? !takes_complex(node) : !find_dtype(*type);
  };
  return find_operator(node.op) == nullptr ||
         std::ranges::any_of(node.attributes, is_unsupported_type);
}

class Preparation {
 public:
  explicit Preparation(proto::Functions& functions) : functions_(functions) {}

  // Tells which nodes cannot be computed, even with the assertions out of the way.
  std::vector<bool> prepare(proto::Graph& graph, const proto::Endpoints& given,
                            const std::function<bool(int)>& absent, int depth) {
    for (const proto::Node& node : graph.nodes) {
      if (is_guard(node)) fold_messages(graph, node);
    }
    const std::set<proto::Endpoint> values(given.begin(), given.end());
    std::vector<std::vector<int>> followers(graph.nodes.size());
    std::vector<int> pending;
    for (int i = 0; i < graph.nodes.size(); ++i) {
      for (const int other : predecessors(graph.nodes[i], values)) followers[other].push_back(i);
      if (absent(i) || !can_import(graph.nodes[i], depth)) pending.push_back(i);
    }

    std::vector<bool> is_blocked(graph.nodes.size());
    while (!pending.empty()) {
      const int blocked = pending.back();
      pending.pop_back();
      if (is_blocked[blocked]) continue;
      is_blocked[blocked] = true;
      for (const int follower : followers[blocked]) {
        proto::Node& node = graph.nodes[follower];
        if (node.op == "Assert") node.op = "NoOp";
        if (node.op != "NoOp" || std::ranges::count(node.control_inputs, blocked) > 0)
          pending.push_back(follower);
      }
    }
    return is_blocked;
  }

 private:
  // The If that tf.debugging puts around an Assert, which takes the parts of its message.
  bool is_guard(const proto::Node& node) const {
    const auto* branch = find_attribute<proto::FunctionName>(node, "else_branch");
    const auto found = branch != nullptr ? functions_.find(branch->name) : functions_.end();
    return found != functions_.end() && asserting_.contains(&found->second);
  }

  static void fold_messages(proto::Graph& graph, const proto::Node& guard) {
    const auto* operands = find_attribute<proto::List>(guard, "Tin");
    if (operands == nullptr || operands->types.size() + 1 != guard.inputs.size()) return;
    for (size_t i = 0; i < operands->types.size(); ++i) {
      const proto::Endpoint operand = guard.inputs[1 + i];
      proto::Node& source = graph.nodes[operand.node];
      if (operands->types[i] != kString || is_placeholder(source) || !is_unsupported(source))
        continue;
      std::string text = spell(graph, operand, [](proto::Endpoint) { return nullptr; });
      source.attributes["value"] = proto::List{.texts = {std::move(text)}};
      source.op = "Const";
    }
  }

  bool can_import(const proto::Node& node, int depth) {
    const auto can_call = [&](std::string_view name) { return can_import(name, depth + 1); };
    return !is_unsupported(node) && std::ranges::all_of(callees(node), can_call);
  }

  bool can_import(std::string_view name, int depth) {
    const auto found = functions_.find(name);
    if (found == functions_.end() || depth > kMaxNesting) return false;
    proto::Function& function = found->second;
    // The entry is false during the visit, for a function that calls itself.
    const auto [entry, is_new] = verdicts_.try_emplace(&function, false);
    if (!is_new) return entry->second;

    const auto absent = [&](int node) { return is_variable(function.body.nodes[node]); };
    const std::vector<bool> is_blocked = prepare(function.body, function.arguments, absent, depth);
    const auto is_computed = [&](int node) { return !is_blocked[node]; };
    entry->second = std::ranges::all_of(function.results, is_computed, &proto::Endpoint::node) &&
                    std::ranges::all_of(function.control_results, is_computed);
    return entry->second;
  }

  static std::set<const proto::Function*> asserting_among(const proto::Functions& functions) {
    std::set<const proto::Function*> found;
    for (const auto& [name, function] : functions) {
      if (std::ranges::count(function.body.nodes, "Assert", &proto::Node::op) > 0)
        found.insert(&function);
    }
    return found;
  }

  proto::Functions& functions_;
  std::set<const proto::Function*> asserting_ = asserting_among(functions_);
  std::map<const proto::Function*, bool> verdicts_;
};

}  // namespace

void prepare_assertions(proto::Model& model, const proto::Endpoints& given,
                        const std::function<bool(int node)>& absent) {
  Preparation(model.functions).prepare(model.graph, given, absent, 0);
}

}  // namespace kiln::tf
