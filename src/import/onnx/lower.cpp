#include "import/onnx/lower.h"

#include <algorithm>
#include <climits>

#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

// A domain that the model forgets to import is taken at its first version.
int opset_of(const proto::Node& node, const proto::Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  if (found != opsets.end()) return static_cast<int>(std::min<int64_t>(found->second, INT_MAX));
  if (node.domain.empty()) fail("the model imports no opset of the default domain");
  return 1;
}

std::string full_name(const proto::Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

// The nodes that use each unsupported operator.
using Unsupported = std::map<std::string, Names>;

void find_unsupported(const std::vector<const proto::Node*>& nodes, const proto::Opsets& opsets,
                      Unsupported& unsupported) {
  for (const proto::Node* node : nodes) {
    const int opset = opset_of(*node, opsets);
    if (find_operator(node->domain, node->op_type, opset) == nullptr) {
      const bool comes_later = find_operator(node->domain, node->op_type, INT_MAX) != nullptr;
      const std::string when = comes_later ? format(" at opset {}", opset) : "";
      unsupported[full_name(*node) + when].emplace_back(node->name);
    }
    for (const proto::Graph* body : subgraphs(*node)) {
      find_unsupported(schedule(*body, names_of(body->outputs)).nodes, opsets, unsupported);
    }
  }
}

}  // namespace

void check_operators(const std::vector<const proto::Node*>& nodes, const proto::Opsets& opsets) {
  if (const auto found = opsets.find(""); found != opsets.end() && found->second > kNewestOpset) {
    fail("opset {} is not supported; export the model with opset {} or older", found->second,
         kNewestOpset);
  }
  Unsupported unsupported;
  find_unsupported(nodes, opsets, unsupported);
  if (unsupported.empty()) return;
  fail("unsupported operator{}: {}", unsupported.size() > 1 ? "s" : "",
       join(unsupported, [](const auto& entry) {
         const Names& users = entry.second;
         const std::string more = users.size() > 1 ? format(" and {} more", users.size() - 1) : "";
         return format("{} (node \"{}\"{})", entry.first, users.front(), more);
       }));
}

Scope::Scope(const proto::Graph& graph, const proto::Opsets& opsets, Builder& b)
    : opsets_(opsets), b_(b) {
  for (const proto::StoredTensor& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
}

void Scope::define(std::string_view name, const Item& item) {
  // An operator that does nothing gives back its input, which keeps its name.
  if (items_.emplace(name, item).second && item.is_tensor() && item.tensor().name().empty()) {
    item.tensor().set_name(std::string(name));
  }
}

Item Scope::item(std::string_view name) {
  if (!items_.contains(name)) {
    const auto found = initializers_.find(name);
    if (found == initializers_.end()) {
      if (outer_ == nullptr) fail("nothing defines \"{}\"", name);
      return outer_->item(name);
    }
    define(found->first, b_.constant(found->second->get()));
  }
  return items_.at(name);
}

Items Scope::lower(const proto::Graph& body, Builder& b, const Items& arguments) {
  if (arguments.size() != body.inputs.size()) {
    fail("the graph has {} inputs, but is given {}", body.inputs.size(), arguments.size());
  }
  Scope inner(body, opsets_, b);
  inner.outer_ = this;
  for (size_t i = 0; i < arguments.size(); ++i) inner.define(body.inputs[i].name, arguments[i]);
  const Names outputs = names_of(body.outputs);
  for (const proto::Node* node : schedule(body, outputs).nodes) inner.import(*node);
  b.set_origin(origin_);
  Items results;
  for (const std::string_view name : outputs) results.push_back(inner.item(name));
  return results;
}

void Scope::import(const proto::Node& node) {
  const int opset = opset_of(node, opsets_);
  origin_ = {std::make_shared<const SourceNode>(
      SourceNode{node.name, format("{}, opset {}", full_name(node), opset)})};
  b_.set_origin(origin_);
  with_context([&] { return to_string(origin_); },
               [&] {
                 Items inputs;
                 for (const std::string& name : node.inputs) {
                   inputs.push_back(name.empty() ? Item() : item(name));
                 }
                 const Operator& op = *find_operator(node.domain, node.op_type, opset);
                 define_results(node, op.import(Node(node, opset, std::move(inputs), *this), b_));
               });
  b_.set_origin({});
}

void Scope::define_results(const proto::Node& node, const Items& results) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (name.empty()) continue;
    if (i >= results.size() || !results[i]) fail("output {} (\"{}\") is not supported", i, name);
    define(name, results[i]);
  }
}

}  // namespace kiln::onnx
