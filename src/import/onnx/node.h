#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "import/common/node.h"
#include "import/common/variants.h"
#include "import/onnx/item.h"
#include "import/onnx/proto.h"
#include "ops/builder.h"
#include "ops/random_stream.h"

namespace kiln::onnx {

class Scope;

// An ONNX node as its importer sees it.
class Node : public BasicNode<proto::Node, Item> {
 public:
  Node(const proto::Node& proto, int opset, Items inputs, Scope& scope)
      : BasicNode(proto, std::move(inputs)), opset_(opset), scope_(scope) {}

  int opset() const { return opset_; }  // of the node's own domain
  Freedom freedom() const;

  Value input(size_t index) const;
  Strings strings(size_t index) const;
  const std::string& input_name(size_t index) const { return proto_.inputs[index]; }
  Values inputs() const;  // of a variadic operator: one or more, with none left out

  // The same attributes with other inputs, for an operator that is defined by another.
  Node with_inputs(const Values& inputs) const { return with_items(to_items(inputs)); }
  Node with_items(Items inputs) const { return {proto_, opset_, std::move(inputs), scope_}; }

  size_t output_count() const { return proto_.outputs.size(); }
  bool has_output(size_t index) const;

  // Further kinds of attribute.
  bool flag(std::string_view name, bool otherwise = false) const;

  Sizes integers(std::string_view name, std::optional<Sizes> otherwise = {}) const;
  std::vector<double> reals(std::string_view name) const;
  const std::vector<std::string>& texts(std::string_view name) const;
  const StoredTensor& stored(std::string_view name) const;  // a tensor, which may be of strings

  const proto::Graph& graph(std::string_view name) const;

  // Builds the subgraph in attribute `name` with `b`, and returns its outputs. It may be called
  // many times. Names of the enclosing graphs stand for the values that they have there, so a
  // result may be such a value too. Afterwards, the origin of `b` is this node.
  Items lower(std::string_view name, Builder& b, const Items& arguments) const;

  std::shared_ptr<RandomStream> random_stream() const;  // this node's own

  // An axis of input 0, counted from the front.
  int axis(std::string_view name, std::optional<int64_t> otherwise = {}) const;

  // Many lists were an attribute in early opsets and are an input in later ones. These read
  // whichever the node has. Use `dims` for sizes and bounds, which may then vary from run to run,
  // and `known` only for structure such as axes, since each new value is a new compilation.
  using BasicNode::has;
  bool has(std::string_view name, size_t index) const { return has(name) || has_input(index); }
  Shape dims(Builder& b, std::string_view name, size_t index) const;
  Sizes known(Builder& b, std::string_view name, size_t index,
              std::optional<Sizes> otherwise = {}) const;

 private:
  Value integer_list(std::string_view name, size_t index) const;

  int opset_;

  Scope& scope_;
};

Item constant_item(Builder& b, const StoredTensor& stored);

}  // namespace kiln::onnx
