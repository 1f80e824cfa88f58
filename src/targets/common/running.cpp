#include "targets/common/running.h"

namespace kiln {

void Profiler::add(const Schedule::Task& task, double seconds, const Bindings& bindings) {
  StepProfile& entry = (*profile_)[task.profile_entry];
  entry.seconds += seconds;
  claimed_seconds_ += seconds;
  if (const auto* call = std::get_if<KernelCall>(&task.step->call)) {
    entry.flops += static_cast<double>(call->launch.flops.evaluate(bindings));
  }
}

Tensors evaluate_on_host(const Schedule::Task& task, Bindings& bindings,
                         const std::function<const std::byte*(int slot)>& address_of,
                         const RegionRunner& run_region) {
  const auto& host = std::get<HostCall>(task.step->call);
  auto slot = task.slots.begin();
  Tensors inputs;
  inputs.reserve(host.inputs.size());
  for (const View& view : host.inputs) {
    const int64_t offset = view.offset.evaluate(bindings) * size_of(view.dtype());
    inputs.emplace_back(view.dtype(), evaluate(view.shape, bindings), address_of(*slot++) + offset,
                        nullptr);
  }
  Tensors outputs = evaluate(host.op, inputs, task.result_types, bindings, run_region);
  for (Tensor& output : outputs) {
    // It may be an input, whose place in the arena is soon given to another buffer.
    if (!output.is_sole_owner()) output = output.clone();
  }
  return outputs;
}

Tensor place_tensor(const Schedule& schedule, int slot, const Bindings& bindings,
                    const Tensors& destinations) {
  const Type& type = schedule.buffers[slot]->type;
  Sizes sizes = evaluate(type.shape, bindings);
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Tensor& offered = destinations[i];
    if (schedule.result_slots[i] != slot || offered.data() == nullptr) continue;
    // A result may be its buffer in another shape.
    if (offered.dtype() == type.dtype && offered.count() == element_count(sizes)) return offered;
  }
  return {type.dtype, std::move(sizes)};
}

Tensors take_results(const Schedule& schedule, Tensors& by_slot, const Bindings& bindings) {
  Tensors results;
  results.reserve(schedule.result_slots.size());
  for (size_t i = 0; i < schedule.result_slots.size(); ++i) {
    const Shape& shape = schedule.program->results[i].shape;
    results.push_back(by_slot[schedule.result_slots[i]].reshaped(evaluate(shape, bindings)));
  }
  for (const int slot : schedule.tensor_slots) by_slot[slot] = {};
  return results;
}

}  // namespace kiln
