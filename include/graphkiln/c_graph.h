#pragma once

// The part of graphkiln's C API that builds graphs and adds custom operators. Its conventions are
// those of c_api.h.

#include "graphkiln/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct graphkiln_graph graphkiln_graph;              // serves one thread at a time
typedef struct graphkiln_graph_value graphkiln_graph_value;  // owned by its graph
typedef struct graphkiln_attributes graphkiln_attributes;

typedef struct graphkiln_tensor_type {
  graphkiln_dtype dtype;
  const graphkiln_dim* shape;
  size_t rank;
} graphkiln_tensor_type;

// Attributes. The setters copy their arguments, except a tensor's elements.

GRAPHKILN_API graphkiln_status graphkiln_attributes_create(graphkiln_attributes** attributes);
GRAPHKILN_API void graphkiln_attributes_destroy(graphkiln_attributes* attributes);

GRAPHKILN_API graphkiln_status graphkiln_attributes_set_int(graphkiln_attributes* attributes,
                                                            const char* name, int64_t value);
GRAPHKILN_API graphkiln_status graphkiln_attributes_set_float(graphkiln_attributes* attributes,
                                                              const char* name, double value);
GRAPHKILN_API graphkiln_status graphkiln_attributes_set_string(graphkiln_attributes* attributes,
                                                               const char* name, const char* value);
GRAPHKILN_API graphkiln_status graphkiln_attributes_set_ints(graphkiln_attributes* attributes,
                                                             const char* name,
                                                             const int64_t* values, size_t count);
GRAPHKILN_API graphkiln_status graphkiln_attributes_set_floats(graphkiln_attributes* attributes,
                                                               const char* name,
                                                               const double* values, size_t count);
GRAPHKILN_API graphkiln_status graphkiln_attributes_set_strings(graphkiln_attributes* attributes,
                                                                const char* name,
                                                                const char* const* values,
                                                                size_t count);
GRAPHKILN_API graphkiln_status graphkiln_attributes_set_tensor(graphkiln_attributes* attributes,
                                                               const char* name,
                                                               const graphkiln_value* tensor);
// As ONNX's code for that type.
GRAPHKILN_API graphkiln_status graphkiln_attributes_set_dtype(graphkiln_attributes* attributes,
                                                              const char* name,
                                                              graphkiln_dtype dtype);
GRAPHKILN_API graphkiln_status graphkiln_attributes_set_graph(graphkiln_attributes* attributes,
                                                              const char* name,
                                                              const graphkiln_graph* subgraph);

// These give NULL unless there is such an attribute of that kind. A number is a list of one, and
// `count` may be NULL.
GRAPHKILN_API const int64_t* graphkiln_attributes_ints(const graphkiln_attributes* attributes,
                                                       const char* name, size_t* count);
GRAPHKILN_API const double* graphkiln_attributes_floats(const graphkiln_attributes* attributes,
                                                        const char* name, size_t* count);
GRAPHKILN_API const char* graphkiln_attributes_string(const graphkiln_attributes* attributes,
                                                      const char* name, size_t index);
GRAPHKILN_API const graphkiln_value* graphkiln_attributes_tensor(
    const graphkiln_attributes* attributes, const char* name);

// Graphs. A call that fails leaves the graph as it was.

// `opset` is that of ONNX's own domain, or 0 for the newest.
GRAPHKILN_API graphkiln_status graphkiln_graph_create(int opset, graphkiln_graph** graph);
// A branch or a loop's body, which may use the values of `graph`.
GRAPHKILN_API graphkiln_status graphkiln_subgraph_create(const graphkiln_graph* graph,
                                                         graphkiln_graph** subgraph);
GRAPHKILN_API void graphkiln_graph_destroy(graphkiln_graph* graph);

GRAPHKILN_API graphkiln_status graphkiln_graph_input(graphkiln_graph* graph, const char* name,
                                                     graphkiln_tensor_type type,
                                                     const graphkiln_graph_value** input);
// It shares the tensor's elements, which must stay as they are until the graph is compiled.
GRAPHKILN_API graphkiln_status graphkiln_graph_constant(graphkiln_graph* graph,
                                                        const graphkiln_value* tensor,
                                                        const graphkiln_graph_value** constant);
// `domain` is NULL or "" for ONNX's own. An input that is left out, and `attributes`, may be NULL.
GRAPHKILN_API graphkiln_status graphkiln_graph_op(graphkiln_graph* graph, const char* domain,
                                                  const char* type,
                                                  const graphkiln_graph_value* const* inputs,
                                                  size_t input_count,
                                                  const graphkiln_attributes* attributes,
                                                  const graphkiln_graph_value** outputs,
                                                  size_t output_count);
GRAPHKILN_API graphkiln_status graphkiln_graph_output(graphkiln_graph* graph, const char* name,
                                                      const graphkiln_graph_value* value);

// NULL for what is no tensor, and where only compiling or a run can tell.
GRAPHKILN_API const graphkiln_tensor_type* graphkiln_graph_value_type(
    const graphkiln_graph_value* value);

// The model keeps no hold on the graph.
GRAPHKILN_API graphkiln_status graphkiln_compile_graph(const graphkiln_graph* graph,
                                                       const graphkiln_options* options,
                                                       graphkiln_model** model);

// Custom operators, for both compiling and loading. A callback gives NULL, or else the text of an
// error, such as graphkiln_last_error(). It may be called many times, from any thread that uses the
// model, and what it is given lasts only for the call. `context` must outlive the model.

// Builds the operator's `outputs` in `graph`. An input that is left out is NULL.
typedef const char* (*graphkiln_compose)(void* context, graphkiln_graph* graph,
                                         const graphkiln_graph_value* const* inputs,
                                         size_t input_count, const graphkiln_attributes* attributes,
                                         const graphkiln_graph_value** outputs);

// Gives the types of `outputs`, whose shapes may be those of `inputs`, or else must outlast the
// call. A size is a number, or a size of an input. Any other name is one that the function decides.
typedef const char* (*graphkiln_types)(void* context, const graphkiln_tensor_type* inputs,
                                       size_t input_count, const graphkiln_attributes* attributes,
                                       graphkiln_tensor_type* outputs);
// Sets `outputs` to new tensors, which the library destroys.
typedef const char* (*graphkiln_function)(void* context, const graphkiln_value* const* inputs,
                                          size_t input_count,
                                          const graphkiln_attributes* attributes,
                                          graphkiln_value** outputs);

GRAPHKILN_API graphkiln_status
graphkiln_options_add_composition(graphkiln_options* options, const char* domain, const char* name,
                                  size_t output_count, graphkiln_compose compose, void* context);
GRAPHKILN_API graphkiln_status graphkiln_options_add_host_function(
    graphkiln_options* options, const char* domain, const char* name, size_t output_count,
    graphkiln_types types, graphkiln_function function, void* context);

#ifdef __cplusplus
}
#endif
