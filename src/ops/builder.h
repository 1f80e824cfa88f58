#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"
#include "ops/guards.h"
#include "ops/pointwise.h"
#include "ops/reduce.h"
#include "ops/window.h"

namespace kiln {

// Adds nodes to a graph. It folds constants and shape arithmetic as it goes, and skips operations
// that do nothing, such as a reshape to the same shape.
class Builder {
 public:
  // For import. The graph's parameters are the inputs of `guards`, in order.
  Builder(Graph& graph, Guards& guards);
  // For rewrites: inserts in front of `before`, with its origin. What cannot be proved is checked,
  // never assumed.
  Builder(Graph& graph, Node& before);
  // For a region of the next node that `outer` will add. The values of the graphs around it may be
  // used freely: each is captured as one more parameter, after those that the region has already.
  Builder(Graph& region, Builder& outer);

  Graph& graph() const { return graph_; }
  const Origin& origin() const { return origin_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  // Adds a primitive as it is: the caller vouches for the sizes that its type rule cannot prove.
  Value add(const Op& op, const Values& inputs);
  Values add_multi(const Op& op, const Values& inputs, Regions regions = {});

  // Values from nothing.
  Value constant(Tensor tensor);
  Value scalar(DType dtype, double value);
  Value from_dims(const Shape& elements, DType dtype = DType::I64);  // a vector
  Value from_dim(const Dim& element, DType dtype = DType::I64);      // a scalar
  Value iota(const Dim& count);

  // The rest check their operands, at run time where they must, and take axes from 0 to rank - 1.

  // Broadcasts as numpy does. Symbolic sizes that meet are assumed equal where that can be decided
  // for each run; otherwise the broadcast is left to run time.
  Value pointwise(Fn fn, const Values& operands);
  Values align(const Values& operands);  // just the broadcast: operands fit for Pointwise
  Value cast(Value x, DType to);
  Value reduce(Reduction reduction, Value x, Axes axes);  // keeps the axes, with size 1

  Value reshape(Value x, const Shape& shape);
  Value transpose(Value x, const Axes& permutation);
  Value broadcast(Value x, const Shape& shape);  // may add leading axes
  Value slice(Value x, int axis, const Dim& start, const Dim& size, int64_t step = 1);
  Value concat(const Values& parts, int axis);
  Value pad(Value x, const Shape& before, const Shape& after, Value fill);
  Value gather(Value data, const Axes& axes, const Values& indices);  // of one rank: see Gather

  Value matmul(Value a, Value b);  // ranks of 2 or more; batch axes broadcast as in numpy
  Value conv(Value x, Value weights, const Window& window, int64_t groups);
  Value pool(Reduction reduction, Value x, const Window& window);

  // Fails now if `condition` is false for every run or, outside regions, for the example, and
  // otherwise in each run that gets here while it is false. Each "{}" in the message stands for one
  // of `details`.
  void require(const Condition& condition, std::string message, Shape details = {});

  // Answers a question about sizes, specialising on the answer if it must. Where the sizes depend
  // on data, `guess` is required to hold.
  bool decide(const Condition& condition, bool guess);

  // The elements of a small integer tensor of static shape, without specialising: sizes where they
  // fold, and otherwise new symbols, which may be negative.
  Shape dims(Value x);

  // These specialise on the value, and may throw NeedsRun. They throw an Error if it depends on
  // more than sizes and small inputs.
  int64_t known(const Dim& dim);
  Tensor known(Value x);

  Dim new_symbol(std::string name, int64_t min = 0, int64_t max = kMaxSize);

  // `x` as a value of this graph. Constants and sizes are copied in, so that they still fold.
  Value capture(Value x);
  const Values& captures() const { return captures_; }  // as values of the enclosing graph
  bool binds_part_of(const Dim& dim) const;             // so that it means nothing outside

 private:
  class Knowledge;

  bool is_required(const Condition& condition) const;

  // In builder_regions.cpp.
  Value uncaptured(Value x) const;
  const Node* binder_of(const Symbol& symbol) const;  // or null

  bool can_decide(const Dim& dim) const { return guards_ != nullptr && dim.from_inputs(); }

  // In builder_align.cpp.
  using AxisFilter = std::function<bool(size_t operand, int axis)>;
  Values align_axes(Values operands, const AxisFilter& takes_part);
  Values raise_ranks(Values operands);
  Value raise_rank(Value x, int rank);

  void require_fit(const Shape& input, const Window& window);

  // In builder_dims.cpp.
  Shape dims(Value x, int depth);
  std::optional<Shape> dims_through(const Node& node, int depth);
  Shape symbols_for(Value x);

  Graph& graph_;
  Guards* guards_ = nullptr;
  Node* before_ = nullptr;
  Origin origin_;

  Builder* outer_ = nullptr;
  Values captures_;
  std::unordered_map<Value, Value> inside_;  // by the value of the enclosing graph

  std::unordered_set<std::string> required_;  // the spelling of each condition that has a check
  std::vector<const Node*> checks_on_data_;
  std::unordered_map<int, const Node*> binders_;  // by symbol id
  std::unordered_map<Value, Shape> dims_;
};

// "[{}, {}]": stands for `shape` in the message of Builder::require, with its sizes as details.
std::string placeholders(const Shape& shape);

}  // namespace kiln
