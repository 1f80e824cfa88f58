#include "targets/gpu/frame.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace kiln::gpu {

Frame::Frame(const Schedule& schedule, const Module& module, Stream& stream, Interop* interop)
    : BasicFrame(
          schedule,
          [&](const Schedule& region) { return std::make_unique<Frame>(region, module, stream); }),
      module_(module),
      stream_(stream),
      interop_(interop),
      addresses_(schedule.buffers.size()),
      is_on_device_(schedule.buffers.size()),
      stages_(schedule.stages.size()) {}

KernelArgument Frame::address(int slot, int64_t offset) const {
  const Buffer& buffer = *schedule_.buffers[slot];
  const KernelArgument start =
      buffer.kind == Buffer::Kind::Constant ? module_.address(buffer) : addresses_[slot];
  return {start.memory, start.value + offset};
}

void Frame::begin_run() {
  for (const int slot : schedule_.parameter_slots) is_on_device_[slot] = interop_ != nullptr;
  for (size_t number = 0; number < stages_.size(); ++number) {
    Stage& stage = stages_[number];
    if (!stage.slack.calls_for_shrinking(stage.arena.needed(), stage.arena.capacity())) continue;
    stream_.finish();
    stage = {};
    forget_plans(number);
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
  const std::vector<Lifetime> lifetimes =
      sized_lifetimes(schedule_, scheduled, evaluate(scheduled.sizes, bindings));
  const std::vector<int>& slots = scheduled.temporaries;
  for (size_t i = 0; i < slots.size(); ++i) {
    checked_index(lifetimes[i].bytes / size_of(schedule_.buffers[slots[i]]->type.dtype));
  }
  const std::vector<KernelArgument> placed =
      stages_[number].arena.place(module_.device(), lifetimes);
  for (size_t i = 0; i < slots.size(); ++i) addresses_[slots[i]] = placed[i];
}

void Frame::add_dispatch(const Schedule::Task& task, Call& call, const Bindings& bindings) const {
  const auto& [launch, number] = std::get<KernelCall>(task.step->call);
  Dispatch dispatch{module_.function(number), launch.items.evaluate(bindings)};
  if (dispatch.groups <= 0) return;
  for (size_t i = 0; i < task.slots.size(); ++i) {
    const int64_t value = launch.arguments[i].value.evaluate(bindings);
    dispatch.arguments.push_back(task.slots[i] == 0 ? KernelArgument{nullptr, checked_index(value)}
                                                    : address(task.slots[i], value));
  }
  dispatch.arguments.push_back(stream_.status());
  dispatch.arguments.push_back({nullptr, static_cast<int64_t>(task.profile_entry) + 1});
  call.dispatches.push_back(std::move(dispatch));
  call.tasks.push_back(&task);
  call.can_fail |= module_.can_fail(number);
}

// Recording costs more than launching once, so it waits until the same sizes come again.
void Frame::launch(Call& call) {
  Queue& queue = stream_.queue();
  if (!std::exchange(call.has_run, true)) return queue.launch(call.dispatches);
  if (!call.commands) call.commands = queue.record(call.dispatches);
  queue.replay(*call.commands);
}

void Frame::launch_profiled(const Call& call, RunState& state) {
  const std::vector<double> seconds = stream_.queue().time(call.dispatches);
  for (size_t i = 0; i < seconds.size(); ++i)
    state.profiler.add(*call.tasks[i], seconds[i], state.bindings);
}

void Frame::transfer(const Schedule::Task& task, RunState& state, const Tensors& destinations) {
  const Bindings& bindings = state.bindings;
  const auto& [is_upload, view, buffer] = std::get<Transfer>(task.step->call);
  const int slot = task.slots[1];
  Tensor& tensor = tensors_[slot];
  if (!is_upload) {
    is_on_device_[slot] = is_shared_result(slot);
    tensor = is_on_device_[slot] ? interop_->make(view.dtype(), evaluate(view.shape, bindings))
                                 : allocate(slot, state, destinations);
  }
  if (tensor.count() == 0) return;
  const KernelArgument place =
      address(task.slots[0], view.offset.evaluate(bindings) * size_of(view.dtype()));
  if (is_on_device_[slot]) {
    SharedQueue& queue = stream_.shared_queue();
    return is_upload ? queue.copy_in(place, tensor) : queue.copy_out(tensor, place);
  }
  if (is_upload) return stream_.queue().upload(place, tensor.data(), tensor.byte_count());
  stream_.queue().download(tensor.mutable_data(), place, tensor.byte_count());
}

bool Frame::is_shared_result(int slot) const {
  return interop_ != nullptr && std::ranges::count(schedule_.result_slots, slot) > 0;
}

const std::byte* Frame::host_memory(int slot) {
  if (is_on_device_[slot]) tensors_[slot] = interop_->to_host(tensors_[slot]);
  is_on_device_[slot] = false;
  return tensors_[slot].data();
}

void Frame::run_task(const Schedule::Task& task, Call& call, RunState& state,
                     const Tensors& destinations) {
  if (std::holds_alternative<HostCall>(task.step->call)) {
    stream_.finish();
    as_step(task, state, [&] { run_on_host(task, state); });
  } else if (std::holds_alternative<Transfer>(task.step->call)) {
    state.profiler.time(task, state.bindings, [&] {
      transfer(task, state, destinations);
      if (state.profiler.is_on()) stream_.finish();
    });
  } else if (!call.dispatches.empty()) {
    state.profiler.is_on() ? launch_profiled(call, state) : launch(call);
    if (call.can_fail) stream_.expect_status();
  }
}

void Frame::run_stage(size_t number, RunState& state, const Tensors& destinations) {
  const std::vector<Schedule::Task>& tasks = schedule_.stages[number].tasks;
  for (size_t i = 0; i < tasks.size(); ++i)
    run_task(tasks[i], stages_[number].calls[i], state, destinations);
}

Tensors Frame::end_run(const Bindings& bindings) {
  interop_ != nullptr ? stream_.hand_over() : stream_.finish();
  Tensors results = take_results(bindings);
  for (size_t i = 0; i < results.size() && interop_ != nullptr; ++i) {
    if (!is_on_device_[schedule_.result_slots[i]]) results[i] = interop_->to_device(results[i]);
  }
  return results;
}

}  // namespace kiln::gpu
