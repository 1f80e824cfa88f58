// Builds a graph with two custom operators, and runs it: the median of each row's Swish.
#include <graphkiln/c_graph.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef const graphkiln_graph_value* value;

static const char* swish(void* context, graphkiln_graph* graph, const value* inputs, size_t count,
                         const graphkiln_attributes* attributes, value* outputs) {
  const double* beta = graphkiln_attributes_floats(attributes, "beta", NULL);
  graphkiln_value* scalar;
  value pair[2];
  (void)context;
  if (count != 1 || !beta) return "it takes one input, and the attribute beta";
  if (graphkiln_tensor_create(GRAPHKILN_F32, NULL, 0, &scalar)) return graphkiln_last_error();
  *(float*)graphkiln_tensor_mutable_data(scalar) = (float)*beta;
  pair[0] = inputs[0];
  const bool failed = graphkiln_graph_constant(graph, scalar, &pair[1]) ||
                      graphkiln_graph_op(graph, NULL, "Mul", pair, 2, NULL, &pair[1], 1) ||
                      graphkiln_graph_op(graph, NULL, "Sigmoid", &pair[1], 1, NULL, &pair[1], 1) ||
                      graphkiln_graph_op(graph, NULL, "Mul", pair, 2, NULL, outputs, 1);
  graphkiln_value_destroy(scalar);
  return failed ? graphkiln_last_error() : NULL;
}

static const char* median_types(void* context, const graphkiln_tensor_type* inputs, size_t count,
                                const graphkiln_attributes* attributes,
                                graphkiln_tensor_type* outputs) {
  (void)context, (void)attributes;
  if (count != 1 || inputs[0].dtype != GRAPHKILN_F32 || inputs[0].rank != 2 ||
      inputs[0].shape[1].name || inputs[0].shape[1].size != 3) {
    return "it takes rows of three floats";
  }
  outputs[0] = (graphkiln_tensor_type){GRAPHKILN_F32, inputs[0].shape, 1};
  return NULL;
}

static const char* median(void* context, const graphkiln_value* const* inputs, size_t count,
                          const graphkiln_attributes* attributes, graphkiln_value** outputs) {
  const int64_t* shape = graphkiln_tensor_shape(inputs[0]);
  const float* x = graphkiln_tensor_data(inputs[0]);
  (void)context, (void)count, (void)attributes;
  if (graphkiln_tensor_create(GRAPHKILN_F32, shape, 1, outputs)) return graphkiln_last_error();
  float* y = graphkiln_tensor_mutable_data(outputs[0]);
  for (int64_t row = 0; row < shape[0]; ++row, x += 3)
    y[row] = fmaxf(fminf(x[0], x[1]), fminf(fmaxf(x[0], x[1]), x[2]));
  return NULL;
}

static void check(graphkiln_status status) {
  if (status == GRAPHKILN_OK) return;
  fprintf(stderr, "%s\n", graphkiln_last_error());
  exit(1);
}

static graphkiln_model* build(void) {
  const graphkiln_dim shape[] = {{.name = "rows"}, {.size = 3}};
  graphkiln_graph* graph;
  graphkiln_attributes* attributes;
  value x;
  check(graphkiln_graph_create(0, &graph));
  check(graphkiln_graph_input(graph, "x", (graphkiln_tensor_type){GRAPHKILN_F32, shape, 2}, &x));
  check(graphkiln_attributes_create(&attributes));
  check(graphkiln_attributes_set_float(attributes, "beta", 2));
  check(graphkiln_graph_op(graph, "example", "Swish", &x, 1, attributes, &x, 1));
  check(graphkiln_graph_op(graph, "example", "Median", &x, 1, NULL, &x, 1));
  check(graphkiln_graph_output(graph, "y", x));

  graphkiln_options* options;
  graphkiln_model* model;
  check(graphkiln_options_create(&options));
  check(graphkiln_options_add_composition(options, "example", "Swish", 1, swish, NULL));
  check(graphkiln_options_add_host_function(options, "example", "Median", 1, median_types, median,
                                            NULL));
  check(graphkiln_compile_graph(graph, options, &model));
  graphkiln_options_destroy(options);
  graphkiln_attributes_destroy(attributes);
  graphkiln_graph_destroy(graph);
  return model;
}

int main(void) {
  const char* names[] = {"x"};
  const int64_t shape[] = {2, 3};
  const float rows[] = {3, 1, 2, 0, -1, 4};
  graphkiln_model* model = build();
  graphkiln_value *x, *y;
  check(graphkiln_tensor_view(GRAPHKILN_F32, shape, 2, rows, &x));
  check(graphkiln_run(model, names, &x, 1, &y, 1));
  for (int row = 0; row < 2; ++row) printf("%g\n", ((const float*)graphkiln_tensor_data(y))[row]);
  graphkiln_value_destroy(x);
  graphkiln_value_destroy(y);
  graphkiln_model_destroy(model);
  return 0;
}
