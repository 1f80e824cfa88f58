// Builds a graph with two custom operators, and runs it: the median of each row's Swish.
#include <graphkiln/graphkiln.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace {

using namespace graphkiln;

GraphValues swish(Graph& graph, const GraphValues& inputs, const Attributes& attributes) {
  Tensor beta(DType::F32, {});
  beta.mutable_elements<float>()[0] = static_cast<float>(std::get<double>(attributes.at("beta")));
  const GraphValue scaled = graph.op("Mul", {inputs.at(0), graph.constant(beta)});
  return {graph.op("Mul", {inputs.at(0), graph.op("Sigmoid", {scaled})})};
}

std::vector<TensorType> median_types(const std::vector<TensorType>& inputs, const Attributes&) {
  if (inputs.size() != 1 || inputs[0].shape.size() != 2) throw Error("it takes one matrix");
  return {{DType::F32, {inputs[0].shape[0]}}};
}

std::vector<Tensor> median(const std::vector<Tensor>& inputs, const Attributes&) {
  const int64_t width = inputs[0].shape()[1];
  const float* next = inputs[0].elements<float>().data();
  Tensor medians(DType::F32, {inputs[0].shape()[0]});
  for (float& result : medians.mutable_elements<float>()) {
    std::vector<float> row(next, next + width);
    std::ranges::sort(row);
    result = row.at(width / 2);
    next += width;
  }
  return {medians};
}

}  // namespace

int main() try {
  Graph graph;
  const GraphValue x = graph.input("x", DType::F32, std::vector<Dim>{"rows", 3});
  const GraphValues activated = graph.add(
      {.type = "Swish", .inputs = {x}, .attributes = {{"beta", 2.0}}, .domain = "example"});
  graph.output("y", graph.add({.type = "Median", .inputs = activated, .domain = "example"})[0]);

  const Model model =
      compile(graph, {.custom_ops = {{"example", "Swish", swish},
                                     {"example", "Median", HostFunction{median_types, median}}}});
  const std::array<float, 6> rows = {3, 1, 2, 0, -1, 4};
  const Tensor y = model.run({{"x", Tensor::view(DType::F32, {2, 3}, rows.data())}}).at(0).tensor();
  for (const float each : y.elements<float>()) std::printf("%g\n", each);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
