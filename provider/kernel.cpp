#include "provider/kernel.h"

#include <malloc.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "graphkiln/error.h"
#include "provider/tensors.h"
#include "provider/translator.h"

namespace kiln::provider {
namespace {

using graphkiln::Dim;
using graphkiln::DType;
using graphkiln::Port;
using graphkiln::Tensor;

graphkiln::Model compile(Ort::ConstGraph graph, Ort::ConstNode fused, bool is_in_subgraph,
                         const graphkiln::Options& options) {
  Translator translator(opsets_of(graph));
  // A subgraph's shapes are often those of the one run that an exporter traced, and nothing holds
  // a loop's values to them.
  for (const Ort::ConstValueInfo input : fused.GetInputs())
    translator.add_input(input, is_in_subgraph ? std::nullopt : shape_of(input));
  for (const Ort::ConstNode node : graph.GetNodes()) translator.add_node(node);
  for (const Ort::ConstValueInfo output : fused.GetOutputs()) translator.add_output(output);
  return graphkiln::compile(translator.graph(), options);
}

bool is_number(const Dim& size) { return std::holds_alternative<int64_t>(size); }

bool is_float(const Port& port) {
  return port.dtype == DType::F32 || port.dtype == DType::F16 || port.dtype == DType::BF16 ||
         port.dtype == DType::F64;
}

bool is_predictable(const Port& output, Ort::ConstValueInfo inferred,
                    const std::vector<Port>& inputs) {
  if (!output.shape) return false;
  // A port's shape may rest on a guess about the value of an integer, such as a slice's end.
  if (!std::ranges::all_of(inputs, is_float))
    return std::ranges::all_of(*output.shape, is_number) && output.shape == shape_of(inferred);
  return std::ranges::all_of(*output.shape, [&](const Dim& size) {
    return is_number(size) || std::ranges::any_of(inputs, [&](const Port& input) {
             return input.shape && std::ranges::count(*input.shape, size) > 0;
           });
  });
}

// A caller may bind one buffer twice, as to keep a state.
bool overlaps(const Tensor& tensor, const graphkiln::Values& others) {
  const std::span<const std::byte> own = tensor.bytes();
  return std::ranges::any_of(others, [&](const graphkiln::NamedValue& other) {
    const std::span<const std::byte> its = other.value.tensor().bytes();
    return std::less()(own.data(), its.data() + its.size()) &&
           std::less()(its.data(), own.data() + own.size());
  });
}

void deliver(const Tensor& result, Ort::UnownedValue output, const std::string& name) {
  const Tensor room = borrow(Ort::ConstValue(output));
  if (room.dtype() != result.dtype()) {
    throw graphkiln::Error('"' + name + "\" is " + std::string(graphkiln::name(result.dtype())) +
                           ", but ONNX Runtime expects " +
                           std::string(graphkiln::name(room.dtype())));
  }
  std::ranges::copy(result.bytes(), static_cast<std::byte*>(output.GetTensorMutableRawData()));
}

}  // namespace

Kernel::Kernel(Ort::ConstGraph graph, Ort::ConstNode fused, bool is_in_subgraph,
               const graphkiln::Options& options)
    : OrtNodeComputeInfo{.ort_version_supported = kApiVersion},
      model_(compile(graph, fused, is_in_subgraph, options)) {
  const std::vector<Ort::ConstValueInfo> outputs = fused.GetOutputs();
  for (size_t i = 0; i < outputs.size(); ++i)
    is_predictable_.push_back(is_predictable(model_.outputs()[i], outputs[i], model_.inputs()));

  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    // By now ONNX Runtime has freed its copy of the weights, which the heap would keep resident.
    malloc_trim(0);
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return as_status([&] { static_cast<Kernel*>(self)->run(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

// An output cannot be resized once ONNX Runtime has given it, and at unusual sizes a model may
// depart from its ports' shapes. So outputs are written in place only at the sizes of the last run.
void Kernel::run(Ort::KernelContext context) {
  graphkiln::Values inputs;
  RunShapes shapes;
  for (const Port& port : model_.inputs()) {
    const Tensor input = borrow(context.GetInput(inputs.size()));
    shapes.inputs.push_back(input.shape());
    inputs.add(port.name, input);
  }

  const std::vector<Port>& ports = model_.outputs();
  const std::shared_ptr<const RunShapes> last = last_run();
  const bool repeats = last && last->inputs == shapes.inputs;
  std::vector<bool> is_in_place(ports.size());
  graphkiln::Values out;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!repeats || !is_predictable_[i]) continue;
    const std::vector<int64_t>& shape = last->outputs[i];
    void* data = context.GetOutput(i, shape).GetTensorMutableRawData();
    const Tensor room = Tensor::mutable_view(last->dtypes[i], shape, data);
    is_in_place[i] = !overlaps(room, inputs) && !overlaps(room, out);
    if (is_in_place[i]) out.add(ports[i].name, room);
  }

  const graphkiln::Values results = model_.run(inputs, out);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (is_in_place[i]) continue;
    const Tensor result = results.at(i).tensor();
    deliver(result, context.GetOutput(i, result.shape()), ports[i].name);
    shapes.outputs.push_back(result.shape());
    shapes.dtypes.push_back(result.dtype());
  }
  if (!repeats) remember(std::move(shapes));
}

std::shared_ptr<const Kernel::RunShapes> Kernel::last_run() const {
  const std::scoped_lock lock(mutex_);
  return last_run_;
}

void Kernel::remember(RunShapes shapes) {
  const std::scoped_lock lock(mutex_);
  last_run_ = std::make_shared<const RunShapes>(std::move(shapes));
}

}  // namespace kiln::provider
