#include "driver/pipeline.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/fork_guard.h"
#include "driver/devices/verdicts.h"
#include "driver/int8/layers.h"
#include "driver/tuning.h"
#include "ir/node_budget.h"
#include "ops/verify.h"
#include "targets/cpu/cpu.h"
#include "targets/gpu/gpu.h"
#include "targets/ref/ref.h"

namespace kiln::driver {
namespace {

constexpr int64_t kMaxImportedNodes = 1 << 21;  // about 1.5 GB

// A bad model is refused during import, so a graph that fails here is the compiler's own fault.
void verify_after(std::string_view stage, const Graph& graph) {
  with_context([&] { return format("internal error after {}", stage); }, [&] { verify(graph); });
}

Imported lower(const Source& source, const Ports& inputs, const Structures& structures,
               Guards& guards, const RandomStreams& streams) {
  const NodeBudget nodes(kMaxImportedNodes);
  auto graph = std::make_unique<Graph>();
  for (const Port& input : tensor_ports(inputs, structures)) {
    if (!input.dtype) fail("input \"{}\" has no element type", input.name);
    graph->add_parameter({*input.dtype, guards.add_input(input.shape)}, input.name);
  }
  Builder builder(*graph, guards);
  Flattened<Value> outputs = source.lower(builder, {graph->parameters(), structures}, streams);
  graph->set_outputs(std::move(outputs.tensors));
  verify_after("import", *graph);
  return {std::move(graph), std::move(outputs.structures)};
}

bool fails_for_every_input(const Source& source, const Ports& inputs,
                           const Structures& structures) {
  Guards guards = Guards::without_assumptions();
  try {
    lower(source, inputs, structures, guards, {});
    return false;
  } catch (const NeedsRun&) {
    return false;
  } catch (const Error&) {
    return true;
  }
}

Tuning tuning_of(const Options& options) {
  return options.tuning ? options.tuning : remembered_tuning();
}

cpu::Options cpu_options(const Options& options) {
  cpu::Machine machine = cpu::host_machine(options.instruction_set);
  machine.multiplies_in_bf16 = options.precision == DType::BF16 && machine.has_bf16();
  machine.multiplies_in_i16 = options.precision != DType::F32 && machine.has_i16_pairs();
  return {.threads = options.threads,
          .machine = std::move(machine),
          .tuning = tuning_of(options),
          .kernels = options.kernels.get(),
          .guards_buffers = environment_number("GRAPHKILN_GUARD_PAGES", 0, 1) == 1};
}

}  // namespace

gpu::Device* device_of(const Options& options) {
  switch (options.target) {
    case TargetKind::OpenCl: return &tested_device(gpu::Api::OpenCl, options.device);
    case TargetKind::Cuda: return &tested_device(gpu::Api::Cuda, options.device);
    case TargetKind::Gpu: return &tested_device(std::nullopt, options.device);
    default: return nullptr;
  }
}

std::unique_ptr<Target> make_target(const Options& options) {
  const ForkGuard guard;
  if (gpu::Device* device = device_of(options)) {
    const gpu::Context context{device->info().machine, options.precision == DType::F16,
                               tuning_of(options)};
    return gpu::make_target(*device, context, options.threads, *options.kernels);
  }
  return options.target == TargetKind::Ref ? ref::make_target(options.threads)
                                           : cpu::make_target(cpu_options(options));
}

Imported import_graph(const Source& source, const Ports& inputs, const Structures& structures,
                      Guards& guards, const RandomStreams& streams) {
  try {
    return lower(source, inputs, structures, guards, streams);
  } catch (const Error&) {
    if (guards.may_explain_failure() && !fails_for_every_input(source, inputs, structures))
      throw NeedsRun{};
    throw;
  }
}

std::pair<Imported, Bindings> import_for(const Source& source, const Ports& inputs,
                                         const Flattened<Tensor>& example, Guards& guards,
                                         const RandomStreams& streams) {
  guards = Guards(example.tensors);
  Imported imported = import_graph(source, inputs, example.structures, guards, streams);
  guards.forget_example();
  std::optional<Bindings> bindings = guards.match(example.tensors);
  if (!bindings) fail("internal error: a compilation does not fit the inputs that it was made for");
  return {std::move(imported), std::move(*bindings)};
}

void quantise_as_calibrated(Graph& graph, const Options& options) {
  if (!options.calibration) return;
  apply_calibration(graph, *options.calibration);
  verify_after("quantisation", graph);
}

void run_passes(Graph& graph, const Passes& passes) {
  for (const auto& [name, run] : passes) {
    run(graph);
    verify_after(name, graph);
  }
}

std::unique_ptr<Plan> make_plan(std::unique_ptr<Graph> imported, const Options& options,
                                Target& target) {
  quantise_as_calibrated(*imported, options);
  run_passes(*imported, target.passes());
  return target.compile(std::move(imported));
}

}  // namespace kiln::driver
