#include <algorithm>

#include "api/c_graph_handles.h"

namespace graphkiln::c {

TypeView::TypeView(TensorType type) : type_(std::move(type)) {
  for (const Dim& dim : type_.shape) shape_.push_back(to_c(dim));
  view_ = {static_cast<graphkiln_dtype>(type_.dtype), shape_.data(), shape_.size()};
}

TensorType to_type(const graphkiln_tensor_type& type) {
  return {to_dtype(type.dtype), to_dims(type.shape, type.rank)};
}

}  // namespace graphkiln::c

namespace {

using namespace graphkiln;
using c::required;

template <class Make>
graphkiln_status add_value(const char* function, graphkiln_graph* graph,
                           const graphkiln_graph_value** value, Make make) {
  return c::status_of(function, [&] {
    *required(value, "the place for the new value") = nullptr;
    const GraphValue made = make(required(graph, "graph")->graph);
    *value = graph->keep(made);
  });
}

}  // namespace

graphkiln_graph_value::graphkiln_graph_value(GraphValue content) : value(std::move(content)) {
  if (const std::optional<TensorType> known = value.type()) type.emplace(*known);
}

graphkiln_status graphkiln_graph_create(int opset, graphkiln_graph** graph) {
  return c::create(__func__, graph,
                   [&] { return graphkiln_graph{opset == 0 ? Graph() : Graph(opset)}; });
}

graphkiln_status graphkiln_subgraph_create(const graphkiln_graph* graph,
                                           graphkiln_graph** subgraph) {
  return c::create(__func__, subgraph,
                   [&] { return graphkiln_graph{required(graph, "graph")->graph.subgraph()}; });
}

void graphkiln_graph_destroy(graphkiln_graph* graph) { delete graph; }

graphkiln_status graphkiln_graph_input(graphkiln_graph* graph, const char* name,
                                       graphkiln_tensor_type type,
                                       const graphkiln_graph_value** input) {
  return add_value(__func__, graph, input, [&](Graph& to) {
    const TensorType given = c::to_type(type);
    return to.input(required(name, "name"), given.dtype, given.shape);
  });
}

graphkiln_status graphkiln_graph_constant(graphkiln_graph* graph, const graphkiln_value* tensor,
                                          const graphkiln_graph_value** constant) {
  return add_value(__func__, graph, constant, [&](Graph& to) {
    return to.constant(required(tensor, "tensor")->value.tensor());
  });
}

graphkiln_status graphkiln_graph_op(graphkiln_graph* graph, const char* domain, const char* type,
                                    const graphkiln_graph_value* const* inputs, size_t input_count,
                                    const graphkiln_attributes* attributes,
                                    const graphkiln_graph_value** outputs, size_t output_count) {
  return c::status_of(__func__, [&] {
    GraphNode node{.outputs = output_count, .domain = domain != nullptr ? domain : ""};
    // These are read first, since an output may have the place of an input.
    for (const graphkiln_graph_value* input : c::array(inputs, input_count, "inputs"))
      node.inputs.push_back(input != nullptr ? input->value : GraphValue());
    std::ranges::fill(c::array(outputs, output_count, "outputs"), nullptr);
    node.type = required(type, "type");
    if (attributes != nullptr) node.attributes = attributes->attributes;
    for (const GraphValue& result : required(graph, "graph")->graph.add(node))
      *outputs++ = graph->keep(result);
  });
}

graphkiln_status graphkiln_graph_output(graphkiln_graph* graph, const char* name,
                                        const graphkiln_graph_value* value) {
  return c::status_of(__func__, [&] {
    required(graph, "graph")->graph.output(required(name, "name"), required(value, "value")->value);
  });
}

const graphkiln_tensor_type* graphkiln_graph_value_type(const graphkiln_graph_value* value) {
  return value != nullptr && value->type ? &value->type->get() : nullptr;
}

graphkiln_status graphkiln_compile_graph(const graphkiln_graph* graph,
                                         const graphkiln_options* options,
                                         graphkiln_model** model) {
  return c::create(__func__, model, [&] {
    return compile(required(graph, "graph")->graph, c::for_compiling(options));
  });
}
