#include "targets/common/frame.h"

namespace kiln {

void Profiler::add(const Schedule::Task& task, double seconds, const Bindings& bindings) {
  StepProfile& entry = (*profile_)[task.profile_entry];
  entry.seconds += seconds;
  claimed_seconds_ += seconds;
  if (const auto* call = std::get_if<KernelCall>(&task.step->call)) {
    entry.flops += static_cast<double>(call->launch.flops.evaluate(bindings));
  }
}

BasicFrame::BasicFrame(const Schedule& schedule, const MakeFrame& make_frame)
    : schedule_(schedule), tensors_(schedule.buffers.size()), planned_for_(schedule.stages.size()) {
  for (size_t slot = 1; slot < schedule.buffers.size(); ++slot) {
    tensors_[slot] = schedule.buffers[slot]->contents;
  }
  for (const Schedule::Stage& stage : schedule.stages) {
    for (const Schedule::Task& task : stage.tasks) {
      for (const Schedule& region : task.regions) regions_[&region] = make_frame(region);
    }
  }
}

Tensors BasicFrame::run(const Tensors& inputs, RunState& state, const Tensors& destinations) {
  for (size_t i = 0; i < inputs.size(); ++i) tensors_[schedule_.parameter_slots[i]] = inputs[i];
  begin_run();
  bool has_planned = false;  // and so may have moved what later stages read
  for (size_t number = 0; number < schedule_.stages.size(); ++number) {
    const Schedule::Stage& stage = schedule_.stages[number];
    if (has_planned || !has_values(stage, planned_for_[number], state.bindings)) {
      enforce_checks(stage, state.bindings);
      plan(number, state.bindings);
      planned_for_[number] = permuted(state.bindings, stage.symbols);
      has_planned = true;
    }
    run_stage(number, state, destinations);
  }
  return end_run(state.bindings);
}

std::span<const int> BasicFrame::run_on_host(const Schedule::Task& task, RunState& state) {
  Bindings& bindings = state.bindings;
  const auto& host = std::get<HostCall>(task.step->call);
  auto slot = task.slots.begin();
  Tensors inputs;
  inputs.reserve(host.inputs.size());
  for (const View& view : host.inputs) {
    const int64_t offset = view.offset.evaluate(bindings) * size_of(view.dtype());
    inputs.emplace_back(view.dtype(), evaluate(view.shape, bindings), host_memory(*slot++) + offset,
                        nullptr);
  }
  const RegionRunner runner = [&](int region, const Tensors& arguments) {
    return run_region(task.regions[region], arguments, state);
  };
  Tensors outputs = evaluate(host.op, inputs, task.result_types, bindings, runner);
  for (Tensor& output : outputs) {
    // It may be an input, whose place in the arena is soon given to another buffer.
    tensors_[*slot++] = output.is_sole_owner() ? std::move(output) : output.clone();
  }
  return std::span(task.slots).last(outputs.size());
}

Tensor BasicFrame::allocate(int slot, RunState& state, const Tensors& destinations) const {
  const Type& type = schedule_.buffers[slot]->type;
  Sizes sizes = evaluate(type.shape, state.bindings);
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Tensor& offered = destinations[i];
    if (schedule_.result_slots[i] != slot || offered.data() == nullptr) continue;
    // A result may be its buffer in another shape.
    if (offered.dtype() == type.dtype && offered.count() == element_count(sizes)) return offered;
  }
  return state.results.allocate(type.dtype, std::move(sizes));
}

Tensors BasicFrame::take_results(const Bindings& bindings) {
  Tensors results;
  results.reserve(schedule_.result_slots.size());
  for (size_t i = 0; i < schedule_.result_slots.size(); ++i) {
    const Shape& shape = schedule_.program->results[i].shape;
    results.push_back(tensors_[schedule_.result_slots[i]].reshaped(evaluate(shape, bindings)));
  }
  for (const int slot : schedule_.tensor_slots) tensors_[slot] = {};
  return results;
}

void BasicFrame::forget_plans(size_t first_stage) { planned_for_[first_stage].reset(); }

}  // namespace kiln
