#include "driver/pipeline.h"

#include "base/environment.h"
#include "base/error.h"
#include "driver/int8/layers.h"
#include "driver/tuning.h"
#include "ir/node_budget.h"
#include "ops/verify.h"
#include "passes/simplify.h"
#include "targets/cpu/cpu.h"
#include "targets/gpu/gpu.h"
#include "targets/ref/ref.h"

namespace kiln::driver {
namespace {

constexpr int64_t kMostImportedNodes = 1 << 21;  // about 1.5 GB

// A bad model is refused during import, so a graph that fails here is the compiler's own fault.
void verify_after(const char* stage, const Graph& graph) {
  with_context([&] { return format("internal error after {}", stage); }, [&] { verify(graph); });
}

Imported lower(const Source& source, const Ports& inputs, const Forms& forms, Facts& facts,
               const RandomStreams& streams) {
  const NodeBudget nodes(kMostImportedNodes);
  auto graph = std::make_unique<Graph>();
  for (const Port& input : tensor_ports(inputs, forms)) {
    if (!input.dtype) fail("input \"{}\" has no element type", input.name);
    graph->add_parameter({*input.dtype, facts.add_input(input.shape)}, input.name);
  }
  Builder builder(*graph, facts);
  Flat<Value> outputs = source.lower(builder, {graph->parameters(), forms}, streams);
  graph->set_outputs(std::move(outputs.tensors));
  verify_after("import", *graph);
  return {std::move(graph), std::move(outputs.forms)};
}

bool fails_for_every_input(const Source& source, const Ports& inputs, const Forms& forms) {
  Facts facts = Facts::without_assumptions();
  try {
    lower(source, inputs, forms, facts, {});
    return false;
  } catch (const NeedsRun&) {
    return false;
  } catch (const Error&) {
    return true;
  }
}

cpu::Machine machine_of(const Options& options) {
  if (options.emulates_bf16) return cpu::emulated_bf16_machine();
  cpu::Machine machine = cpu::host_machine(options.instruction_set);
  machine.multiplies_in_bf16 = options.precision == DType::BF16 && machine.has_bf16();
  return machine;
}

}  // namespace

gpu::Device* device_of(const Options& options) {
  switch (options.target) {
    case Target::OpenCl: return &gpu::open_device(gpu::Api::OpenCl, options.device);
    case Target::Cuda: return &gpu::open_device(gpu::Api::Cuda, options.device);
    case Target::Gpu: return &gpu::open_device(std::nullopt, options.device);
    default: return nullptr;
  }
}

DType real_precision(const Options& options) {
  switch (options.target) {
    case Target::Ref: return DType::F32;
    case Target::Cpu: return machine_of(options).multiplies_in_bf16 ? DType::BF16 : DType::F32;
    default: return options.precision == DType::F16 ? DType::F16 : DType::F32;
  }
}

Imported import_graph(const Source& source, const Ports& inputs, const Forms& forms, Facts& facts,
                      const RandomStreams& streams) {
  try {
    return lower(source, inputs, forms, facts, streams);
  } catch (const Error&) {
    if (facts.may_have_misled() && !fails_for_every_input(source, inputs, forms)) throw NeedsRun{};
    throw;
  }
}

std::pair<Imported, Bindings> import_for(const Source& source, const Ports& inputs,
                                         const Flat<Tensor>& example, Facts& facts,
                                         const RandomStreams& streams) {
  facts = Facts(example.tensors);
  Imported imported = import_graph(source, inputs, example.forms, facts, streams);
  facts.forget_example();
  std::optional<Bindings> bindings = facts.match(example.tensors);
  if (!bindings) fail("internal error: a compilation does not fit the inputs that it was made for");
  return {std::move(imported), std::move(*bindings)};
}

void quantise_as_calibrated(Graph& graph, const Options& options) {
  if (!options.calibration) return;
  apply_calibration(graph, *options.calibration);
  verify_after("quantisation", graph);
}

void optimise(Graph& graph, const Options& options, Stage last) {
  if (last >= Stage::Simplify) {
    simplify(graph);
    verify_after("simplify", graph);
  }
  if (last >= Stage::Fuse) {
    const gpu::Device* device = device_of(options);
    device != nullptr ? gpu::fuse(graph, device->info().machine) : cpu::fuse(graph);
    verify_after("fuse", graph);
  }
}

std::unique_ptr<Plan> generate(std::unique_ptr<Graph> fused, const Options& options) {
  if (gpu::Device* device = device_of(options)) {
    const gpu::Context context{device->info().machine, real_precision(options) == DType::F16};
    return gpu::load(gpu::lower(*fused, context), *device, options.threads, *options.kernels);
  }
  return cpu::compile(std::move(fused),
                      {.threads = options.threads,
                       .machine = machine_of(options),
                       .tuning = options.tuning ? options.tuning : remembered_tuning(),
                       .kernels = options.kernels.get(),
                       .guards_buffers = environment_number("GRAPHKILN_GUARD_PAGES", 0, 1) == 1});
}

std::unique_ptr<Plan> make_plan(std::unique_ptr<Graph> imported, const Options& options) {
  quantise_as_calibrated(*imported, options);
  if (options.target == Target::Ref) return ref::compile(std::move(imported));
  optimise(*imported, options, Stage::Fuse);
  return generate(std::move(imported), options);
}

}  // namespace kiln::driver
