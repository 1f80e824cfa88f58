#include "import/onnx/lower.h"

#include <algorithm>

#include "import/onnx/custom.h"
#include "import/onnx/decode.h"
#include "import/onnx/move_strings.h"
#include "import/onnx/registry.h"
#include "import/onnx/support.h"

namespace kiln::onnx {

std::string unique_name(const proto::Node& node) {
  return join(node.outputs, [](const std::string& name) { return name; });
}

Scope::Scope(const proto::Model& model, const CustomOperators& custom, Builder& b,
             RandomStreams streams, Freedom freedom)
    : model_(model),
      custom_(custom),
      graph_(model.graph),
      b_(b),
      streams_(std::move(streams)),
      freedom_(freedom) {
  list_initializers();
}

Scope::Scope(const Scope& parent, const proto::Graph& graph, Builder& b, RandomStreams streams,
             const Call* call, Scope* outer)
    : model_(parent.model_),
      custom_(parent.custom_),
      graph_(graph),
      b_(b),
      streams_(std::move(streams)),
      freedom_(parent.freedom_),
      call_(call),
      outer_(outer),
      depth_(parent.depth_ + 1) {
  proto::check_nesting(depth_);
  list_initializers();
}

void Scope::list_initializers() {
  for (const StoredTensor& tensor : graph_.initializers) initializers_[tensor.name] = &tensor;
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
    define(found->first, constant_item(b_, *found->second));
  }
  return items_.at(name);
}

void Scope::import(const proto::Node& node) {
  const std::string kind = format("{}, opset {}", full_name(node), opset_of(node, opsets()));
  const std::string path = call_ != nullptr ? call_->caller.origin_[0]->name + "/" : "";
  origin_ = {std::make_shared<const SourceNode>(SourceNode{path + node.name, kind})};
  b_.set_origin(origin_);
  with_context([&] { return to_string(origin_); },
               [&] {
                 define_results(node,
                                call_ != nullptr ? apply(without_references(node)) : apply(node));
               });
  b_.set_origin({});
}

Items Scope::lower(const proto::Graph& body, Builder& b, const Items& arguments,
                   const RandomStreams& streams) {
  if (arguments.size() != body.inputs.size()) {
    fail("the graph has {} inputs, but is given {}", body.inputs.size(), arguments.size());
  }
  Scope& home = home_of(body);
  Scope inner(*this, body, b, streams, home.call_, &home);
  Items results = inner.build(arguments, names_of(body.outputs));
  for (const Item& result : results) {
    if (!result) fail("one of the graph's outputs is left out");
  }
  b.set_origin(origin_);
  return results;
}

const proto::Opsets& Scope::opsets() const {
  return call_ != nullptr ? call_->function.opsets : model_.opsets;
}

// An attribute that neither the call nor the function's defaults give is left out.
proto::Node Scope::without_references(const proto::Node& node) const {
  proto::Node result = node;
  for (const auto& [name, value] : node.attributes) {
    const auto* reference = std::get_if<proto::Reference>(&value);
    if (reference == nullptr) continue;
    result.attributes.erase(name);
    for (const proto::Attributes* given : {&call_->node.attributes, &call_->function.defaults}) {
      const auto found = given->find(reference->name);
      if (found != given->end()) result.attributes.emplace(name, found->second);
    }
  }
  return result;
}

// A graph that is passed to a function sees the names around the node where it is written.
Scope& Scope::home_of(const proto::Graph& body) {
  if (call_ == nullptr) return *this;
  const std::vector<const proto::Graph*> passed = subgraphs(call_->node);
  const bool is_passed = std::find(passed.begin(), passed.end(), &body) != passed.end();
  return is_passed ? call_->caller.home_of(body) : *this;
}

bool Scope::is_inside_call_of(const proto::Node& node) const {
  for (const Call* call = call_; call != nullptr; call = call->caller.call_) {
    if (call->node.domain == node.domain && call->node.op_type == node.op_type) return true;
  }
  return false;
}

Items Scope::apply(const proto::Node& node) {
  Items inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? Item() : item(name));
  if (const proto::Function* function = find_function(model_, node)) {
    return call(*function, node, std::move(inputs));
  }
  // A composition may use the operator that it replaces.
  const CustomOperator* custom = find_custom(custom_, node);
  if (custom != nullptr && !is_inside_call_of(node)) {
    if (custom->compose) return call(custom->compose(node, inputs), node, inputs);
    return import_cases(b_, std::move(inputs), [&](Builder& b, Items given) {
      const bool has_none = given.empty();
      const Node operands(node, 1, std::move(given), *this);
      return to_items(custom->import(node, b, has_none ? Values() : operands.inputs()));
    });
  }
  const int opset = opset_of(node, opsets());
  const Operator* op = find_operator(node.domain, node.op_type, opset);
  if (op == nullptr) fail("the operator is not supported");
  return import_cases(b_, std::move(inputs), [&](Builder& b, Items given) {
    return import_moving_strings(*op, Node(node, opset, std::move(given), *this), b);
  });
}

Items Scope::call(const proto::Function& function, const proto::Node& node, Items arguments) {
  const proto::Graph& body = function.body;
  if (arguments.size() > body.inputs.size() || node.outputs.size() > body.outputs.size()) {
    fail("the node has {} inputs and {} outputs, but the function has {} and {}", arguments.size(),
         node.outputs.size(), body.inputs.size(), body.outputs.size());
  }
  arguments.resize(body.inputs.size());
  Names outputs;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    outputs.push_back(node.outputs[i].empty() ? std::string_view() : body.outputs[i].name);
  }
  const Call call{function, node, *this};
  const RandomStreams streams = streams_.inside(unique_name(node), node.op_type);
  return Scope(*this, body, b_, streams, &call, nullptr).build(arguments, outputs);
}

// An empty name among `outputs` leaves that result out.
Items Scope::build(const Items& arguments, const Names& outputs) {
  for (size_t i = 0; i < arguments.size(); ++i) define(graph_.inputs[i].name, arguments[i]);
  for (const proto::Node* node : schedule(graph_, outputs).nodes) import(*node);
  Items results;
  for (const std::string_view name : outputs) results.push_back(name.empty() ? Item() : item(name));
  return results;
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
