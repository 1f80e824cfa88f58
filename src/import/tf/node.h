#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "import/tf/item.h"
#include "import/tf/proto.h"
#include "ops/builder.h"

namespace kiln::tf {

class Scope;

// A TensorFlow node as its importer sees it. Asking for something that is required and missing, or
// of the wrong kind, throws an Error that says so.
class Node {
 public:
  Node(const proto::Node& proto, Items inputs, Scope& scope)
      : proto_(proto), inputs_(std::move(inputs)), scope_(scope) {}

  const std::string& op() const { return proto_.op; }
  const proto::Node& proto() const { return proto_; }
  Scope& scope() const { return scope_; }

  size_t input_count() const { return inputs_.size(); }
  Value input(size_t index) const;
  Values inputs(size_t begin, size_t end) const;
  Values inputs() const;  // one or more

  // For inputs that may be objects.
  const Item& item(size_t index) const;
  const Items& items() const { return inputs_; }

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

  // Attributes. One that has no `otherwise` is required. Files may leave out any attribute that
  // has its default value, so give TensorFlow's default wherever there is one.
  bool has(std::string_view name) const { return proto_.attributes.contains(name); }
  bool flag(std::string_view name, bool otherwise = false) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  // An integer that says how many there are.
  int64_t output_count(std::string_view name, int64_t most = 1 << 16) const;
  double real(std::string_view name, std::optional<double> otherwise = {}) const;
  std::string text(std::string_view name, std::optional<std::string> otherwise = {}) const;
  DType dtype(std::string_view name, std::optional<DType> otherwise = {}) const;
  proto::PartialShape shape(std::string_view name) const;  // of unknown rank, if it is left out
  Tensor tensor(std::string_view name) const;
  const std::string& function(std::string_view name) const;  // its name in the library
  Sizes integers(std::string_view name, std::optional<Sizes> otherwise = {}) const;
  const proto::List& list(std::string_view name) const;  // of anything; empty if it is left out

  // The meaning of a text attribute. The first option is the default.
  template <class T>
  T choice(std::string_view name,
           std::initializer_list<std::pair<std::string_view, T>> options) const {
    const std::string given = text(name, std::string(options.begin()->first));
    for (const auto& [spelling, meaning] : options) {
      if (spelling == given) return meaning;
    }
    fail(R"(attribute "{}" is "{}", but must be one of {})", name, given,
         join(options, [](const auto& option) { return option.first; }));
  }

  // Builds a function of the library with `b`, and returns its results, of which any may be one of
  // the arguments. It may be called many times. Afterwards, the origin of `b` is this node.
  Items call(std::string_view attribute, Builder& b, const Items& arguments) const;
  Items call(const proto::FunctionName& function, Builder& b, const Items& arguments) const;

 private:
  template <class T>
  const T& attribute(std::string_view name, std::string_view kind) const;
  Value integer_input(size_t index) const;

  const proto::Node& proto_;
  Items inputs_;
  Scope& scope_;
};

}  // namespace kiln::tf
