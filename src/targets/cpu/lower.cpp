#include "targets/cpu/lower.h"

#include "base/error.h"
#include "ops/constant.h"
#include "ops/fused.h"
#include "ops/movement.h"
#include "targets/cpu/code/formats.h"
#include "targets/cpu/kernels/cumulate.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/scatter.h"
#include "targets/cpu/lower_fused.h"

namespace kiln::cpu {
namespace {

View row_major(Buffer::Kind kind, const Type& type) {
  return new_view(kind, type, all_axes(type.rank()));
}

bool is_row_major(const View& view) {
  return view.buffer->kind != Buffer::Kind::Positions && view.is_dense(all_axes(view.rank()));
}

class Lowering {
 public:
  Lowering(Graph& graph, Context& context, Jit& jit) : graph_(graph), steps_(context, jit) {}

  Program run() {
    Program& program = steps_.program();
    for (const Value parameter : graph_.parameters()) {
      define(parameter, row_major(Buffer::Kind::Given, parameter.type()));
      program.parameters.push_back(view(parameter).buffer);
    }
    take_constants();
    layout_.emplace(graph_);
    for (const Node& node : graph_.nodes()) {
      steps_.set_origin(node.origin());
      with_context([&] { return to_string(node.origin()); }, [&] { lower(node); });
      for (const Value input : node.inputs()) {
        if (--values_.at(input).uses_left == 0) values_.erase(input);
      }
    }
    for (const Value output : graph_.outputs()) program.results.push_back(as_result(output));
    return std::move(program);
  }

 private:
  struct Entry {
    View view;
    size_t uses_left;
  };

  const View& view(Value value) const { return values_.at(value).view; }
  void define(Value value, View view) { values_[value] = {std::move(view), value.use_count()}; }

  // Afterwards only views hold the constants, and a view is dropped after its last use.
  void take_constants() {
    std::vector<Node*> constants;
    for (Node& node : graph_.nodes()) {
      if (node.as<Constant>()) constants.push_back(&node);
    }
    for (Node* node : constants) {
      const Value stand_in = graph_.add_parameter(node->output().type());
      graph_.replace_uses(node->output(), stand_in);
      define(stand_in, constant_view(node->as<Constant>()->value));
      graph_.erase(*node);
    }
  }

  void lower(const Node& node) {
    if (const auto* check = node.as<Check>()) return steps_.add_check(*check);
    if (std::optional<View> result = lower_movement(node)) return define(node.output(), *result);
    if (const auto* op = node.as<Scatter>()) return define(node.output(), scatter(*op, node));
    if (const auto* op = node.as<Cumulate>()) return define(node.output(), cumulate(*op, node));
    std::vector<View> inputs;
    inputs.reserve(node.inputs().size());
    for (const Value input : node.inputs()) inputs.push_back(view(input));
    const std::vector<View> results = node.as<Fused>()
                                          ? lower_fused(node, std::move(inputs), *layout_, steps_)
                                          : lower_on_host(node, std::move(inputs));
    for (size_t i = 0; i < results.size(); ++i) define(node.output(i), results[i]);
  }

  std::optional<View> lower_movement(const Node& node) {
    if (const auto* op = node.as<Transpose>())
      return transposed(view(node.input(0)), op->permutation);
    if (const auto* op = node.as<Broadcast>()) return broadcast(view(node.input(0)), op->shape);
    if (const auto* op = node.as<Slice>()) return slice(*op, view(node.input(0)));
    if (const auto* op = node.as<Reshape>()) return reshape(view(node.input(0)), op->shape);
    if (const auto* op = node.as<DimTensor>()) return write_dims(*op, node.output().type());
    if (node.as<Iota>()) return row_major(Buffer::Kind::Positions, node.output().type());
    if (node.as<Concat>() || node.as<Pad>()) return assemble(node);
    return std::nullopt;
  }

  static View slice(const Slice& op, View x) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      x = sliced(x, axis, op.start[axis], op.shape[axis], op.step[axis]);
    }
    return x;
  }

  View reshape(const View& x, const Shape& shape) {
    if (std::optional<View> same_memory = reshaped(x, shape)) return *same_memory;
    return *reshaped(steps_.copied(x, all_axes(x.rank())), shape);
  }

  View write_dims(const DimTensor& op, const Type& type) {
    View result = row_major(Buffer::Kind::Temporary, type);
    steps_.add_kernel("sizes", [&](Kernel& k) {
      k.for_each_item(1, [&](Val /*item*/) {
        Val address = k.address(result);
        for (const Dim& element : op.elements) {
          const Val size = k.typed(k.size(element), DType::I64);
          k.store(address, narrow(apply_cast(size, op.dtype), op.dtype));
          address = address + size_of(op.dtype);
        }
      });
    });
    return result;
  }

  // A Concat or a Pad copies only those parts that were not written in place.
  View assemble(const Node& node) {
    Value largest = node.input(0);
    for (const Value input : node.inputs()) {
      if (typical(element_count(input.shape())) > typical(element_count(largest.shape()))) {
        largest = input;
      }
    }
    const auto* pad = node.as<Pad>();
    View whole = layout_->whole(node, view(pad != nullptr ? node.input(0) : largest).order());
    const std::vector<View> parts = parts_of(node, whole);
    for (size_t i = 0; i < parts.size(); ++i) steps_.copy(view(node.input(i)), parts[i]);
    if (pad != nullptr) steps_.fill_border(whole, pad->before, parts[0].shape, view(node.input(1)));
    return whole;
  }

  View in_memory(Value value) {
    const View& x = view(value);
    return x.buffer->kind == Buffer::Kind::Positions ? steps_.copied(x, all_axes(x.rank())) : x;
  }

  View scatter(const Scatter& op, const Node& node) {
    View result = layout_->place(node.output(), all_axes(node.output().rank()), false);
    steps_.copy(view(node.input(0)), result);
    const View updates = in_memory(node.input(1));
    std::vector<View> indices;
    indices.reserve(op.axes.size());
    for (size_t i = 0; i < op.axes.size(); ++i) indices.push_back(in_memory(node.input(2 + i)));
    steps_.add_kernel("scatter", [&](Kernel& k) { emit_scatter(k, op, result, updates, indices); });
    return result;
  }

  View cumulate(const Cumulate& op, const Node& node) {
    const View x = in_memory(node.input(0));
    View result = layout_->place(node.output(), x.order(), false);
    steps_.add_kernel("cumulate", [&](Kernel& k) { emit_cumulate(k, op, x, result); });
    return result;
  }

  std::vector<View> lower_on_host(const Node& node, std::vector<View> inputs) {
    HostCall call{node.op(), std::move(inputs)};
    for (View& input : call.inputs) {
      if (!is_row_major(input)) input = steps_.copied(input, all_axes(input.rank()));
    }
    std::vector<View> results;
    for (const Value output : node.outputs()) {
      results.push_back(row_major(Buffer::Kind::Given, output.type()));
      call.outputs.push_back(results.back().buffer);
    }
    for (const auto& region : node.regions()) {
      call.regions.push_back(cpu::lower(*region, steps_.context(), steps_.jit()));
    }
    steps_.add_host_call(std::move(call));
    return results;
  }

  View as_result(Value output) {
    View result = view(output);
    if (output.node() != nullptr) steps_.set_origin(output.node()->origin());
    if (!is_row_major(result) || result.offset != 0 ||
        element_count(result.shape) != element_count(result.buffer->type.shape)) {
      result = steps_.copied(result, all_axes(result.rank()));
    }
    if (result.buffer->kind == Buffer::Kind::Temporary) result.buffer->kind = Buffer::Kind::Result;
    return result;
  }

  Graph& graph_;
  ProgramBuilder steps_;
  std::optional<Layout> layout_;
  std::unordered_map<Value, Entry> values_;
};

}  // namespace

Program lower(Graph& graph, Context& context, Jit& jit) {
  return Lowering(graph, context, jit).run();
}

}  // namespace kiln::cpu
