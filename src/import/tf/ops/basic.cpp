// Constants, inputs, calls, assertions, and the operators that pass their inputs on.
#include <span>

#include "compose/checks.h"
#include "compose/math.h"
#include "compose/shapes.h"
#include "import/tf/inspect.h"
#include "import/tf/lower.h"
#include "import/tf/registry.h"
#include "import/tf/text.h"

namespace kiln::tf {
namespace {

// A constant that graphkiln cannot hold, such as one of an unknown type. It may be passed on.
class Unusable final : public Object {
 public:
  explicit Unusable(std::string reason) : reason_(std::move(reason)) {}
  std::string describe() const override { return format("an unusable constant: {}", reason_); }

 private:
  std::string reason_;
};

Items constant(const Node& node, Builder& b) {
  if (const auto* strings = find_attribute<proto::List>(node.proto(), "value")) {
    return {Item(std::make_shared<Text>(*strings))};
  }
  const auto* stored = find_attribute<StoredTensor>(node.proto(), "value");
  if (stored != nullptr && !stored->refusal.empty()) {
    return {Item(std::make_shared<Unusable>(stored->refusal))};
  }
  return {b.constant(node.tensor("value"))};
}

Value placeholder(const Node&, Builder&) { fail("it has no value; add it to the inputs"); }

Items identity(const Node& node, Builder&) { return {node.item(0)}; }

Items identities(const Node& node, Builder&) { return node.items(); }

Items nothing(const Node&, Builder&) { return {}; }

Items assertion(const Node& node, Builder& b) {
  const Expr condition(b, as_scalar(b, node.input(0)));
  std::string message = "assertion failed:";
  for (const proto::Endpoint part : std::span(node.proto().inputs).subspan(1))
    message += format(" [{}]", node.scope().spell(part));
  require_all(condition, printable(std::move(message)));
  return {};
}

Value check_numerics(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  require_all(is_finite(x),
              printable(node.text("message", "")) + ": the tensor has NaN or Inf values");
  return x;
}

Value ensure_shape(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const proto::PartialShape sizes = node.shape("shape");
  if (!sizes) return x;
  if (sizes->size() != x.rank()) {
    fail("the input must have rank {}, but is {}", sizes->size(), to_string(x.type()));
  }
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*sizes)[axis] >= 0) shape[axis] = (*sizes)[axis];
  }
  require_shape(b, "the input", x, shape);
  return b.reshape(x, shape);
}

Items call(const Node& node, Builder& b) { return node.call("f", b, node.items()); }

}  // namespace

Operators basic_operators() {
  return {
      {"Assert", assertion},
      {"CheckNumerics", check_numerics},
      {"CheckNumericsV2", check_numerics},
      {"Const", constant},
      {"EnsureShape", ensure_shape},
      {"Identity", identity},
      {"IdentityN", identities},
      {"NoOp", nothing},
      {"PartitionedCall", call},
      {"Placeholder", placeholder},
      {"PlaceholderV2", placeholder},
      {"PlaceholderWithDefault", identity},
      {"PreventGradient", identity},
      {"Print", identity},
      {"PrintV2", nothing},
      {"Snapshot", identity},
      {"StatefulPartitionedCall", call},
      {"StopGradient", identity},
  };
}

}  // namespace kiln::tf
