// Variables, which hold what the checkpoint gave them and never change.
#include "import/tf/inspect.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// Each read is a constant where it stands, so a loop does not carry its weights.
class Variable final : public Object {
 public:
  explicit Variable(const proto::Node& node) : node_(node) {}

  std::string describe() const override { return format("the variable \"{}\"", node_.name); }

  Tensor value() const {
    const auto* stored = find_attribute<StoredTensor>(node_, "value");
    if (stored == nullptr) fail("{} has no value", describe());
    return stored->get();
  }

 private:
  const proto::Node& node_;
};

Items handle(const Node& node, Builder&) {
  return {Item(std::make_shared<Variable>(node.proto()))};
}

Value old_variable(const Node& node, Builder& b) { return b.constant(node.tensor("value")); }

// Freezing may put a constant in the place of a handle.
Value read(const Node& node, Builder& b) {
  const Variable* variable = node.item(0).as<Variable>();
  return variable != nullptr ? b.constant(variable->value()) : node.input(0);
}

Value as_operator(std::string_view name, const Node& node, Builder& b, const Values& inputs) {
  return import_as(name, node.with_inputs(inputs), b)[0].tensor();
}

Value gather(const Node& node, Builder& b) {
  const Value axis = b.from_dim(node.integer("batch_dims", 0));
  return as_operator("GatherV2", node, b, {read(node, b), node.input(1), axis});
}

Value gather_nd(const Node& node, Builder& b) {
  return as_operator("GatherNd", node, b, {read(node, b), node.input(1)});
}

Value shape(const Node& node, Builder& b) { return as_operator("Shape", node, b, {read(node, b)}); }

Value is_initialized(const Node&, Builder& b) { return b.scalar(DType::Bool, 1); }

}  // namespace

Operators variable_operators() {
  return {
      {"ReadVariableOp", read},
      {"ResourceGather", gather},
      {"ResourceGatherNd", gather_nd},
      {"VarHandleOp", handle},
      {"VarIsInitializedOp", is_initialized},
      {"Variable", old_variable},
      {"VariableShape", shape},
      {"VariableV2", old_variable},
  };
}

}  // namespace kiln::tf
