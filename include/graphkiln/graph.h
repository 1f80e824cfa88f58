#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graphkiln/tensor.h"

namespace graphkiln {

namespace detail {
struct GraphAccess;
}  // namespace detail

// A size: a number, or else a name or an expression over names, for one that varies between runs.
using Dim = std::variant<int64_t, std::string>;

struct TensorType {
  DType dtype;
  std::vector<Dim> shape;
};

// An input, a constant or a result in a Graph. By default, it is an optional operand left out.
class GRAPHKILN_API GraphValue {
 public:
  GraphValue() = default;

  explicit operator bool() const { return impl_ != nullptr; }
  // Empty for what is no tensor, and where only compiling or a run can tell.
  std::optional<TensorType> type() const;

 private:
  friend class Graph;
  struct Impl;

  explicit GraphValue(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

using GraphValues = std::vector<GraphValue>;

class Graph;
struct GraphNode;

// A DType stands for ONNX's code of that type, and a Graph must be a subgraph().
using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, Tensor, DType, Graph>;
using Attributes = std::map<std::string, Attribute>;

// An ONNX model in memory, built an operator at a time. A mistake that can be known at a call makes
// that call throw an Error, and leaves the graph as it was. It is a handle: copies share the graph,
// which serves one thread at a time.
class GRAPHKILN_API Graph {
 public:
  // The version of each domain's operators. "" is ONNX's own domain. By default, the newest.
  explicit Graph(const std::map<std::string, int>& opsets = {});
  explicit Graph(int opset) : Graph(std::map<std::string, int>{{"", opset}}) {}

  // Without a shape, even its rank may vary. A size with an empty name varies on its own.
  GraphValue input(const std::string& name, DType dtype, std::optional<std::vector<Dim>> shape);
  // It shares the tensor's elements, which must stay as they are until the graph is compiled.
  GraphValue constant(const Tensor& tensor);
  // An operator of ONNX's own domain with one result, or any other.
  GraphValue op(const std::string& type, const GraphValues& inputs);
  GraphValue op(const std::string& type, const GraphValues& inputs, const Attributes& attributes);
  GraphValues add(const GraphNode& node);
  void output(const std::string& name, const GraphValue& value);

  // A branch or a loop's body, for an attribute of a later node. It may use this graph's values.
  Graph subgraph() const;

  std::vector<std::byte> to_bytes() const;  // an ONNX file, of up to 2 GB

 private:
  friend struct detail::GraphAccess;
  struct Impl;

  explicit Graph(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

struct GraphNode {
  std::string type;
  GraphValues inputs;
  Attributes attributes;
  size_t outputs = 1;
  std::string domain;
  std::string name;  // for errors and profiles
};

// Whether graphkiln has this operator, at that version of its domain.
GRAPHKILN_API bool has_operator(std::string_view domain, std::string_view type, int opset);

// The callbacks of custom operators may be called many times, from any thread that uses the model.
// What they throw becomes an Error that names the node. They get no attributes that are graphs.

// An operator that is defined by others, and so fuses as they do. It builds its results in `graph`.
using Composition =
    std::function<GraphValues(Graph& graph, const GraphValues& inputs, const Attributes&)>;

// An operator that runs on the host, as a step of its own. It takes and gives tensors of numbers.
struct HostFunction {
  // A size of a result is a number, or a size of an input. Any other name is one that `run`
  // decides.
  std::function<std::vector<TensorType>(const std::vector<TensorType>& inputs, const Attributes&)>
      types;
  // The inputs last only as long as the call.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs, const Attributes&)> run;
};

// It takes the place of a built-in operator of the same name, in an ONNX model or a Graph.
struct CustomOp {
  std::string domain;
  std::string name;
  std::variant<Composition, HostFunction> definition;
};

}  // namespace graphkiln
