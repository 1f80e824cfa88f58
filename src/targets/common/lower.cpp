#include "targets/common/lower.h"

#include <algorithm>

#include "base/error.h"
#include "ir/deferred.h"
#include "ops/constant.h"
#include "ops/fused.h"
#include "ops/integer_ops.h"
#include "ops/movement.h"
#include "ops/update_cache.h"
#include "ops/view.h"
#include "targets/common/layout.h"
#include "targets/common/program_builder.h"

namespace kiln {
namespace {

View row_major(Buffer::Kind kind, const Type& type) {
  return new_view(kind, type, all_axes(type.rank()));
}

bool is_row_major(const View& view) {
  return view.buffer->kind != Buffer::Kind::Positions && view.is_dense(all_axes(view.rank()));
}

// The order in memory of the input that has most to read.
Axes leading_order(const Fusion& fusion) {
  Axes order = all_axes(static_cast<int>(fusion.shape.size()));
  int most = 0;
  for (const View& view : fusion.inputs) {
    const auto axes = std::ranges::count_if(view.strides, [](const Dim& s) { return s != 0; });
    const int weight = 2 * static_cast<int>(axes) + (view.is_constant() ? 0 : 1);
    if (weight > most) {
      most = weight;
      order = view.order();
    }
  }
  return order;
}

class Lowering {
 public:
  Lowering(Graph& graph, Generator& generator, const Caches& caches)
      : graph_(graph), generator_(generator), caches_(caches), steps_(generator) {}

  Program run() {
    Program& program = steps_.program();
    for (const Value parameter : graph_.parameters()) {
      define(parameter, row_major(Buffer::Kind::Given, parameter.type()));
    }
    const size_t count = graph_.parameters().size();
    take_constants();
    layout_.emplace(graph_, generator_.operand_type());
    place_caches();
    for (size_t i = 0; i < count; ++i)
      program.parameters.push_back(view(graph_.parameters()[i]).buffer);
    for (const Node& node : graph_.nodes()) {
      steps_.set_origin(node.origin());
      with_context([&] { return to_string(node.origin()); }, [&] { lower(node); });
      for (const Value input : node.inputs()) {
        if (--values_.at(input).uses_left == 0) values_.erase(input);
      }
    }
    for (const Value output : graph_.outputs()) steps_.add_result(as_result(output));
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
      define(stand_in, constant_view(identified(node->as<Constant>()->value)));
      graph_.erase(*node);
    }
  }

  void place_caches() {
    for (const Cache& cache : caches_.all()) {
      const Value input = graph_.parameters()[cache.input];
      const Value result = graph_.outputs()[cache.result];
      define(input, caches_.input_view(cache, input.type()));
      layout_->pin(*result.node(), caches_.result_view(cache, result.type()));
      cached_.insert(result);
    }
  }

  // The first operand of `node`, which is in its place already if a cache is updated where it lies.
  void carry_over(const Node& node, const View& to) {
    const View& from = view(node.input(0));
    cached_.contains(node.output()) ? steps_.carry_over(from, to) : steps_.copy(from, to);
  }

  void lower(const Node& node) {
    if (const auto* check = node.as<Check>()) return steps_.add_check(*check);
    if (std::optional<View> result = lower_movement(node)) return define(node.output(), *result);
    const std::vector<View> results = lower_computation(node);
    for (size_t i = 0; i < results.size(); ++i) define(node.output(i), results[i]);
  }

  std::vector<View> lower_computation(const Node& node) {
    if (node.as<Fused>()) return lower_fused(node);
    if (generator_.has_kernel(node)) {
      if (const auto* op = node.as<DimTensor>()) return {write_dims(*op, node.output().type())};
      if (const auto* op = node.as<Scatter>()) return {scatter(*op, node)};
      if (node.as<UpdateCache>()) return {update_cache(node)};
      if (const auto* op = node.as<Scan>()) return {scan(*op, node)};
      if (const auto* op = node.as<Forest>()) return {forest(*op, node)};
    }
    return lower_on_host(node);
  }

  std::vector<View> lower_fused(const Node& node) {
    Fusion fusion{.body = *node.regions()[0], .anchor = anchor_of(node)};
    for (const Value input : node.inputs()) fusion.inputs.push_back(view(input));
    const auto place_outputs = [&](const Axes& order, bool can_transpose) {
      for (const Value output : node.outputs()) {
        fusion.outputs.push_back(layout_->place(output, order, can_transpose));
      }
    };
    if (const Node* anchor = fusion.anchor) {
      fusion.shape = anchor->output().shape();
      fusion.is_planar =
          slides(*anchor) && generator_.is_planar(fusion, node.output(0).is_output());
      const bool is_row_major = !slides(*anchor) || fusion.is_planar;
      place_outputs((is_row_major ? all_axes : channels_last)(anchor->output().rank()), false);
      if (element_count(fusion.shape) != 0) generator_.anchored(steps_, fusion);
      return fusion.outputs;
    }
    const Node* reduce = find_reduction(fusion.body);
    fusion.shape = (reduce != nullptr ? reduce->input(0) : node.output()).shape();
    const Axes order = leading_order(fusion);
    place_outputs(order, reduce == nullptr);
    generator_.loops(steps_, describe(fusion), fusion,
                     reduce != nullptr ? order : fusion.outputs[0].order());
    return fusion.outputs;
  }

  std::optional<View> lower_movement(const Node& node) {
    if (node.inputs().size() == 1) {
      const View& x = view(node.input(0));
      if (std::optional<View> same_memory = as_view(node, x)) return same_memory;
      if (node.as<Reshape>()) return as_view(node, steps_.copied(x, all_axes(x.rank())));
    }
    if (node.as<Iota>()) return row_major(Buffer::Kind::Positions, node.output().type());
    if (node.as<Concat>() || node.as<Pad>()) return assemble(node);
    return std::nullopt;
  }

  View write_dims(const DimTensor& op, const Type& type) {
    View result = row_major(Buffer::Kind::Temporary, type);
    generator_.sizes(steps_, op, result);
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
    if (pad != nullptr) {
      steps_.pad(view(node.input(0)), pad->before, view(node.input(1)), whole);
    } else {
      const std::vector<View> parts = parts_of(node, whole);
      carry_over(node, parts[0]);
      for (size_t i = 1; i < parts.size(); ++i) steps_.copy(view(node.input(i)), parts[i]);
    }
    return whole;
  }

  View in_memory(Value value) {
    const View& x = view(value);
    return x.buffer->kind == Buffer::Kind::Positions ? steps_.copied(x, all_axes(x.rank())) : x;
  }

  View scatter(const Scatter& op, const Node& node) {
    View result = layout_->place(node.output(), all_axes(node.output().rank()), false);
    carry_over(node, result);
    const View updates = in_memory(node.input(1));
    std::vector<View> indices;
    indices.reserve(op.axes.size());
    for (size_t i = 0; i < op.axes.size(); ++i) indices.push_back(in_memory(node.input(2 + i)));
    generator_.scatter(steps_, op, result, updates, indices);
    return result;
  }

  std::vector<View> with_contiguous_rows(const Values& values) {
    std::vector<View> views;
    for (const Value x : values) views.push_back(steps_.contiguous(view(x), all_axes(x.rank())));
    return views;
  }

  View update_cache(const Node& node) {
    View result = layout_->place(node.output(), all_axes(4), false);
    generator_.update_cache(steps_, with_contiguous_rows(node.inputs()), result);
    return result;
  }

  View forest(const Forest& op, const Node& node) {
    View result = row_major(Buffer::Kind::Temporary, node.output().type());
    generator_.forest(steps_, op, with_contiguous_rows(node.inputs()), result);
    return result;
  }

  View scan(const Scan& op, const Node& node) {
    const View x = in_memory(node.input(0));
    View result = layout_->place(node.output(), x.order(), false);
    generator_.scan(steps_, op, x, result);
    return result;
  }

  // In row-major order, and in its own element type.
  View as_tensor(Value value) {
    const View& x = view(value);
    if (x.dtype() != value.dtype()) return steps_.copied(x, all_axes(x.rank()), value.dtype());
    return is_row_major(x) ? x : steps_.copied(x, all_axes(x.rank()));
  }

  std::vector<View> lower_on_host(const Node& node) {
    HostCall call{node.op()};
    for (const Value input : node.inputs()) call.inputs.push_back(as_tensor(input));
    std::vector<View> results;
    for (const Value output : node.outputs()) {
      results.push_back(row_major(Buffer::Kind::Given, output.type()));
      call.outputs.push_back(results.back().buffer);
    }
    for (const auto& region : node.regions()) {
      call.regions.push_back(kiln::lower(*region, generator_));
    }
    steps_.add_host_call(std::move(call));
    return results;
  }

  View as_result(Value output) {
    if (cached_.contains(output)) {
      const std::shared_ptr<Buffer>& buffer = view(output).buffer;
      View with_capacity = row_major(Buffer::Kind::Result, buffer->type);
      with_capacity.buffer = buffer;
      return with_capacity;
    }
    if (output.node() != nullptr) steps_.set_origin(output.node()->origin());
    View result = as_tensor(output);
    if (result.offset != 0 ||
        element_count(result.shape) != element_count(result.buffer->type.shape)) {
      result = steps_.copied(result, all_axes(result.rank()));
    }
    if (result.buffer->kind == Buffer::Kind::Temporary) result.buffer->kind = Buffer::Kind::Result;
    return result;
  }

  Graph& graph_;
  Generator& generator_;
  const Caches& caches_;
  std::unordered_set<Value> cached_;  // their results
  ProgramBuilder steps_;
  std::optional<Layout> layout_;
  std::unordered_map<Value, Entry> values_;
};

}  // namespace

Program lower(Graph& graph, Generator& generator, const Caches& caches) {
  return Lowering(graph, generator, caches).run();
}

}  // namespace kiln
