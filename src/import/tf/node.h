#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "import/common/node.h"
#include "import/tf/item.h"
#include "import/tf/proto.h"
#include "ops/builder.h"

namespace kiln::tf {

class Scope;

// A TensorFlow node as its importer sees it.
class Node : public BasicNode<proto::Node, Item> {
 public:
  Node(const proto::Node& proto, Items inputs, Scope& scope)
      : BasicNode(proto, std::move(inputs)), scope_(scope) {}

  const std::string& op() const { return proto_.op; }
  const proto::Node& proto() const { return proto_; }
  Scope& scope() const { return scope_; }

  size_t input_count() const { return inputs_.size(); }
  Value input(size_t index) const;
  Values inputs(size_t begin, size_t end) const;
  Values inputs() const;  // one or more

  // The same attributes with other inputs, for an operator that is defined by another.
  Node with_inputs(const Values& inputs) const { return {proto_, to_items(inputs), scope_}; }

  // The elements of an integer input, of any rank. Use `dims` for sizes and bounds, which may then
  // vary from run to run, and `known` only for structure such as axes, since each new value is a
  // new compilation.
  Shape dims(Builder& b, size_t index) const;
  Dim dim(Builder& b, size_t index) const;  // there must be one
  Sizes known(Builder& b, size_t index) const;
  int64_t known_integer(Builder& b, size_t index) const;     // there must be one
  int known_axis(Builder& b, size_t index, int rank) const;  // counted from the front

  // Further kinds of attribute. Files may leave out any attribute that has its default value, so
  // give TensorFlow's default wherever there is one.
  bool flag(std::string_view name, bool otherwise = false) const;

  // An integer that says how many there are.
  int64_t output_count(std::string_view name, int64_t most = 1 << 16) const;

  DType dtype(std::string_view name, std::optional<DType> otherwise = {}) const;
  proto::PartialShape shape(std::string_view name) const;  // of unknown rank, if it is left out

  const std::string& function(std::string_view name) const;  // its name in the library
  Sizes integers(std::string_view name, std::optional<Sizes> otherwise = {}) const;
  const proto::List& list(std::string_view name) const;  // of anything; empty if it is left out

  // Builds a function of the library with `b`, and returns its results, of which any may be one of
  // the arguments. It may be called many times. Afterwards, the origin of `b` is this node.
  Items call(std::string_view attribute, Builder& b, const Items& arguments) const;
  Items call(const proto::FunctionName& function, Builder& b, const Items& arguments) const;

 private:
  Value integer_input(size_t index) const;

  Scope& scope_;
};

}  // namespace kiln::tf
