#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "import/onnx/item.h"
#include "import/onnx/proto.h"
#include "ops/builder.h"
#include "ops/random_stream.h"

namespace kiln::onnx {

class Scope;

// An ONNX node as its importer sees it. Asking for something that is required and missing, or of
// the wrong kind, throws an Error that says so.
class Node {
 public:
  Node(const proto::Node& proto, int opset, Items inputs, Scope& scope)
      : proto_(proto), opset_(opset), inputs_(std::move(inputs)), scope_(scope) {}

  int opset() const { return opset_; }  // of the node's own domain

  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  Value input(size_t index) const;
  const std::string& input_name(size_t index) const { return proto_.inputs[index]; }
  Values inputs() const;  // of a variadic operator: one or more, with none left out

  // For inputs that may be sequences or optionals.
  const Item& item(size_t index) const;
  const Items& items() const { return inputs_; }  // with those that are left out

  // The same attributes with other inputs, for an operator that is defined by another.
  Node with_inputs(const Values& inputs) const {
    return {proto_, opset_, to_items(inputs), scope_};
  }

  size_t output_count() const { return proto_.outputs.size(); }
  bool has_output(size_t index) const;

  // Attributes. One that has no `otherwise` is required.
  bool has(std::string_view name) const { return proto_.attributes.contains(name); }
  bool flag(std::string_view name, bool otherwise = false) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  double real(std::string_view name, std::optional<double> otherwise = {}) const;
  std::string text(std::string_view name, std::optional<std::string> otherwise = {}) const;
  Sizes integers(std::string_view name, std::optional<Sizes> otherwise = {}) const;
  std::vector<double> reals(std::string_view name) const;
  const std::vector<std::string>& texts(std::string_view name) const;
  Tensor tensor(std::string_view name) const;
  const proto::Graph& graph(std::string_view name) const;

  // Builds the subgraph in attribute `name` with `b`, and returns its outputs. It may be called
  // many times. Names of the enclosing graphs stand for the values that they have there, so a
  // result may be such a value too. Afterwards, the origin of `b` is this node.
  Items lower(std::string_view name, Builder& b, const Items& arguments) const;

  std::shared_ptr<RandomStream> random_stream() const;  // this node's own

  // An axis of input 0, counted from the front.
  int axis(std::string_view name, std::optional<int64_t> otherwise = {}) const;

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

  // Many lists were an attribute in early opsets and are an input in later ones. These read
  // whichever the node has. Use `dims` for sizes and bounds, which may then vary from run to run,
  // and `known` only for structure such as axes, since each new value is a new compilation.
  bool has(std::string_view name, size_t index) const { return has(name) || has_input(index); }
  Shape dims(Builder& b, std::string_view name, size_t index) const;
  Sizes known(Builder& b, std::string_view name, size_t index,
              std::optional<Sizes> otherwise = {}) const;

 private:
  template <class T>
  const T& attribute(std::string_view name, std::string_view kind) const;
  Value integer_list(std::string_view name, size_t index) const;

  const proto::Node& proto_;
  int opset_;
  Items inputs_;
  Scope& scope_;
};

}  // namespace kiln::onnx
