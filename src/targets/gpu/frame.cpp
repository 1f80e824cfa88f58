#include "targets/gpu/frame.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ops/control.h"

namespace kiln::gpu {
namespace {

// A result may be its buffer in another shape.
bool can_take(const Tensor& destination, DType dtype, const Sizes& sizes) {
  return destination.is_on_device() && destination.dtype() == dtype &&
         destination.count() == element_count(sizes);
}

}  // namespace

Frame::Frame(const Schedule& schedule, const FrameContext& context, bool is_region)
    : BasicFrame(schedule,
                 [&](const Schedule& region) {
                   return std::make_unique<Frame>(region, context, /*is_region=*/true);
                 }),
      context_(context),
      module_(context.module),
      residency_(context.residencies.at(&schedule)),
      is_region_(is_region),
      addresses_(schedule.buffers.size()),
      aliased_blocks_(schedule.buffers.size()),
      stages_(schedule.stages.size()) {}

KernelArgument Frame::address(int slot, int64_t offset) const {
  const Buffer& buffer = *schedule_.buffers[slot];
  const KernelArgument start =
      buffer.kind == Buffer::Kind::Constant ? module_.address(buffer) : addresses_[slot];
  return {start.memory, start.value + offset};
}

void Frame::begin_run() {
  bind_aliases();
  for (size_t number = 0; number < stages_.size(); ++number) {
    Stage& stage = stages_[number];
    if (!stage.slack.calls_for_shrinking(stage.arena.needed(), stage.arena.capacity())) continue;
    stream().finish();
    stage = {};
    forget_plans(number);
  }
}

// Memory that another library can reach is never used where it lies: that may change it once the
// run has returned, and its own need not be aligned for vectors.
void Frame::bind_aliases() {
  const Tensors& destinations = context_.request->destinations;
  for (const auto& [slot, parameter, result] : residency_.aliases) {
    const Tensor& given = tensors_[schedule_.parameter_slots[parameter]];
    const bool holds =
        given.is_on_device() && !block_of(given).is_exposed &&
        (!result || (!destinations.empty() && same_memory(destinations[*result], given)));
    const uint64_t serial = holds ? block_of(given).serial : 0;
    if (holds) addresses_[slot] = address_of(given);
    if (std::exchange(aliased_blocks_[slot], serial) != serial) forget_plans(0);
  }
}

void Frame::plan(size_t number, const Bindings& bindings) {
  const Schedule::Stage& stage = schedule_.stages[number];
  place_temporaries(number, bindings);
  std::vector<Call>& calls = stages_[number].calls = std::vector<Call>(stage.tasks.size());

  Call* stretch = nullptr;
  for (size_t i = 0; i < stage.tasks.size(); ++i) {
    if (!std::holds_alternative<KernelCall>(stage.tasks[i].step->call)) {
      stretch = nullptr;
      continue;
    }
    if (stretch == nullptr) stretch = &calls[i];
    add_dispatch(stage.tasks[i], *stretch, bindings);
  }
}

void Frame::place_temporaries(size_t number, const Bindings& bindings) {
  const Schedule::Stage& scheduled = schedule_.stages[number];
  std::vector<Lifetime> lifetimes =
      sized_lifetimes(schedule_, scheduled, evaluate(scheduled.sizes, bindings));
  const std::vector<int>& slots = scheduled.temporaries;
  for (size_t i = 0; i < slots.size(); ++i) {
    checked_index(lifetimes[i].bytes / size_of(schedule_.buffers[slots[i]]->type.dtype));
    if (aliased_blocks_[slots[i]] != 0) lifetimes[i].bytes = 0;
  }
  const std::vector<KernelArgument> placed =
      stages_[number].arena.place(module_.device(), lifetimes);
  for (size_t i = 0; i < slots.size(); ++i) {
    if (aliased_blocks_[slots[i]] == 0) addresses_[slots[i]] = placed[i];
  }
}

void Frame::add_dispatch(const Schedule::Task& task, Call& call, const Bindings& bindings) const {
  if (task.carried_slots && aliased_blocks_[task.carried_slots->second] != 0) return;
  const auto& [launch, number] = std::get<KernelCall>(task.step->call);
  Dispatch dispatch{module_.function(number), launch.items.evaluate(bindings)};
  if (dispatch.groups <= 0) return;
  for (size_t i = 0; i < task.slots.size(); ++i) {
    const int64_t value = launch.arguments[i].value.evaluate(bindings);
    dispatch.arguments.push_back(task.slots[i] == 0 ? KernelArgument{nullptr, checked_index(value)}
                                                    : address(task.slots[i], value));
  }
  dispatch.arguments.push_back(context_.error_flag->word());
  dispatch.arguments.push_back({nullptr, static_cast<int64_t>(task.profile_entry) + 1});
  call.dispatches.push_back(std::move(dispatch));
  call.tasks.push_back(&task);
  call.can_fail |= module_.can_fail(number);
}

// Recording costs more than launching once, so it waits until the same sizes come again.
void Frame::launch(Call& call) {
  Queue& queue = stream().queue();
  if (!std::exchange(call.has_run, true)) return queue.launch(call.dispatches);
  if (!call.commands) call.commands = queue.record(call.dispatches);
  queue.replay(*call.commands);
}

void Frame::launch_profiled(const Call& call, RunState& state) {
  const std::vector<double> seconds = stream().queue().time(call.dispatches);
  for (size_t i = 0; i < seconds.size(); ++i)
    state.profiler.add(*call.tasks[i], seconds[i], state.bindings);
}

void Frame::transfer(const Schedule::Task& task, RunState& state, const Tensors& destinations) {
  const auto& [is_upload, view, buffer] = std::get<Transfer>(task.step->call);
  const int slot = task.slots[1];
  const KernelArgument place =
      address(task.slots[0], view.offset.evaluate(state.bindings) * size_of(view.dtype()));
  Tensor& tensor = tensors_[slot];
  if (!is_upload) tensor = make_room(slot, state, destinations);
  if (aliased_blocks_[task.slots[0]] == 0) {
    is_upload ? stream().read(place, tensor) : stream().write(tensor, place);
  } else if (!is_upload && !(tensor.is_on_device() && address_of(tensor).memory == place.memory)) {
    stream().write(tensor, place);
  }
}

// For what a transfer takes out of the arena.
Tensor Frame::make_room(int slot, RunState& state, const Tensors& destinations) const {
  const std::vector<int>& results = schedule_.result_slots;
  const size_t result = std::ranges::find(results, slot) - results.begin();
  if (result < results.size() ? !may_stay(result) : residency_.is_read_on_host[slot])
    return allocate(slot, state, destinations);
  const Type& type = schedule_.buffers[slot]->type;
  Sizes sizes = evaluate(type.shape, state.bindings);
  if (result < destinations.size() && can_take(destinations[result], type.dtype, sizes))
    return destinations[result];
  return stream().allocate(type.dtype, std::move(sizes), Side::Device);
}

bool Frame::may_stay(size_t result) const {
  if (is_region_) return !residency_.is_read_on_host[schedule_.result_slots[result]];
  const std::vector<bool>& stays = context_.request->stays_on_device;
  return !stays.empty() && stays[result];
}

const std::byte* Frame::host_memory(int slot) { return tensors_[slot].data(); }

void Frame::run_host_step(const Schedule::Task& task, RunState& state) {
  const size_t count = std::get<HostCall>(task.step->call).inputs.size();
  for (const int slot : std::span(task.slots).first(count)) stream().fetch(tensors_[slot]);
  stream().complete_downloads();
  as_step(task, state, [&] { run_on_host(task, state); });
}

// The host decides which region runs, and passes tensors around without looking into them.
void Frame::run_control(const Schedule::Task& task, RunState& state) {
  const Op& op = std::get<HostCall>(task.step->call).op;
  const auto* loop = op.as<Loop>();
  Tensors inputs = control_inputs(task, state.bindings);
  if (has_condition(op)) stream().fetch(inputs[0]);
  if (loop != nullptr) place_loop_inputs(task, inputs);
  stream().complete_downloads();

  const RegionRunner runner = [&](int region, const Tensors& arguments) {
    stream().pace();
    return run_region(task.regions[region], arguments, state);
  };
  Evaluation evaluation(inputs, task.result_types, state.bindings, runner);
  as_step(task, state, [&] {
    loop != nullptr ? evaluate_loop(*loop, evaluation, stream()) : op.evaluate(evaluation);
  });
  auto slot = task.slots.begin() + std::ssize(inputs);
  for (Tensor& output : evaluation.take_outputs()) tensors_[*slot++] = std::move(output);
}

Tensors Frame::control_inputs(const Schedule::Task& task, const Bindings& bindings) {
  stream().complete_downloads();
  Tensors inputs;
  for (const View& view : std::get<HostCall>(task.step->call).inputs) {
    const Tensor& whole = tensors_[task.slots[inputs.size()]];
    Sizes sizes = evaluate(view.shape, bindings);
    inputs.push_back(element_count(sizes) == whole.count()
                         ? whole.reshaped(std::move(sizes))
                         : stream().extract(whole, view.offset.evaluate(bindings), std::move(sizes),
                                            side_of(whole)));
  }
  return inputs;
}

// Moves each to where the body wants it once, and not in each iteration.
void Frame::place_loop_inputs(const Schedule::Task& task, Tensors& inputs) {
  const Schedule& body = task.regions[0];
  const std::vector<bool>& is_read_on_host = context_.residencies.at(&body).is_read_on_host;
  const std::span<const int> slots = std::span(body.parameter_slots).subspan(1);
  const std::span<Tensor> arguments = std::span(inputs).last(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    Tensor& x = arguments[i];
    if (is_read_on_host[slots[i]]) {
      stream().fetch(x);
    } else if (!x.is_on_device() || block_of(x).is_exposed) {
      x = stream().clone(x, Side::Device);
    }
  }
}

void Frame::run_task(const Schedule::Task& task, Call& call, RunState& state,
                     const Tensors& destinations) {
  if (std::holds_alternative<HostCall>(task.step->call)) {
    task.regions.empty() ? run_host_step(task, state) : run_control(task, state);
  } else if (std::holds_alternative<Transfer>(task.step->call)) {
    state.profiler.time(task, state.bindings, [&] {
      transfer(task, state, destinations);
      if (state.profiler.is_on()) stream().finish();
    });
  } else if (!call.dispatches.empty()) {
    stream().before_kernels();
    state.profiler.is_on() ? launch_profiled(call, state) : launch(call);
    if (call.can_fail) stream().watch(context_.error_flag);
  }
}

void Frame::run_stage(size_t number, RunState& state, const Tensors& destinations) {
  const std::vector<Schedule::Task>& tasks = schedule_.stages[number].tasks;
  for (size_t i = 0; i < tasks.size(); ++i) {
    run_task(tasks[i], stages_[number].calls[i], state, destinations);
    for (const int slot : tasks[i].last_uses) tensors_[slot] = {};
  }
}

Tensors Frame::end_run(const Bindings& bindings) {
  Tensors results = take_results(bindings);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!may_stay(i)) stream().fetch(results[i]);
  }
  stream().complete_downloads();
  return results;
}

}  // namespace kiln::gpu
