#include "targets/gpu/frame.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace kiln::gpu {

Frame::Frame(const Schedule& schedule, const Module& module, Stream& stream, Exchange* exchange)
    : schedule_(schedule),
      module_(module),
      stream_(stream),
      exchange_(exchange),
      addresses_(schedule.buffers.size()),
      tensors_(schedule.buffers.size()),
      is_on_device_(schedule.buffers.size()) {
  for (size_t slot = 1; slot < schedule.buffers.size(); ++slot) {
    tensors_[slot] = schedule.buffers[slot]->contents;
  }
  for (const Schedule::Stage& stage : schedule.stages) {
    std::vector<Call>& calls = stages_.emplace_back().calls;
    for (const Schedule::Task& task : stage.tasks) {
      std::vector<Frame>& regions = calls.emplace_back().regions;
      for (const Schedule& region : task.regions) regions.emplace_back(region, module, stream);
    }
  }
}

Word Frame::address(int slot, int64_t offset) const {
  const Buffer& buffer = *schedule_.buffers[slot];
  const Word start =
      buffer.kind == Buffer::Kind::Constant ? module_.address(buffer) : addresses_[slot];
  return {start.memory, start.value + offset};
}

void Frame::prepare(size_t stage_number, const Bindings& bindings) {
  const Schedule::Stage& stage = schedule_.stages[stage_number];
  Prepared& prepared = stages_[stage_number];
  if (has_values(stage, prepared.symbol_values, bindings)) return;
  // The launches of later stages hold addresses in this one's arena.
  for (size_t later = stage_number; later < stages_.size(); ++later)
    stages_[later].symbol_values.reset();
  place_temporaries(stage, prepared, bindings);

  Call* stretch = nullptr;
  for (size_t i = 0; i < stage.tasks.size(); ++i) {
    if (!std::holds_alternative<KernelCall>(stage.tasks[i].step->call)) {
      stretch = nullptr;
      continue;
    }
    if (stretch == nullptr) stretch = &(prepared.calls[i] = {});
    add_dispatch(stage.tasks[i], *stretch, bindings);
  }
  prepared.symbol_values = permuted(bindings, stage.symbols);
}

void Frame::place_temporaries(const Schedule::Stage& stage, Prepared& prepared,
                              const Bindings& bindings) {
  const ArenaLayout layout = plan_stage(schedule_, stage, bindings);
  for (const int slot : stage.temporaries) {
    checked_index(element_count(evaluate(schedule_.buffers[slot]->type.shape, bindings)));
  }
  if (!stage.temporaries.empty() && layout.bytes >= prepared.arena_bytes) {
    // Sizes that creep up would otherwise cost an allocation each.
    prepared.arena_bytes = std::max(layout.bytes + 1, prepared.arena_bytes * 5 / 4);
    prepared.arena.reset();
    prepared.arena = module_.device().allocate(prepared.arena_bytes);
  }
  for (size_t i = 0; i < stage.temporaries.size(); ++i) {
    addresses_[stage.temporaries[i]] = {prepared.arena.get(), layout.offsets[i]};
  }
}

void Frame::add_dispatch(const Schedule::Task& task, Call& call, const Bindings& bindings) const {
  const auto& [launch, number] = std::get<KernelCall>(task.step->call);
  Dispatch dispatch{module_.function(number), launch.items.evaluate(bindings)};
  if (dispatch.groups <= 0) return;
  for (size_t i = 0; i < task.slots.size(); ++i) {
    const int64_t value = launch.arguments[i].value.evaluate(bindings);
    dispatch.arguments.push_back(task.slots[i] == 0 ? Word{nullptr, checked_index(value)}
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
  if (!call.recording) call.recording = queue.record(call.dispatches);
  queue.replay(*call.recording);
}

void Frame::launch_profiled(const Call& call, RunState& state) {
  for (size_t i = 0; i < call.dispatches.size(); ++i) {
    state.profiler.add(*call.tasks[i], stream_.queue().time(call.dispatches[i]), state.bindings);
  }
}

void Frame::transfer(const Schedule::Task& task, const Bindings& bindings,
                     const Tensors& destinations) {
  const auto& [is_upload, view, buffer] = std::get<Transfer>(task.step->call);
  const int slot = task.slots[1];
  Tensor& tensor = tensors_[slot];
  if (!is_upload) {
    is_on_device_[slot] = is_shared_result(slot);
    tensor = is_on_device_[slot] ? exchange_->make(view.dtype(), evaluate(view.shape, bindings))
                                 : place_tensor(schedule_, slot, bindings, destinations);
  }
  if (tensor.count() == 0) return;
  const Word place = address(task.slots[0], view.offset.evaluate(bindings) * size_of(view.dtype()));
  if (is_on_device_[slot]) {
    SharedQueue& queue = stream_.shared_queue();
    return is_upload ? queue.copy_in(place, tensor) : queue.copy_out(tensor, place);
  }
  if (is_upload) return stream_.queue().upload(place, tensor.data(), tensor.byte_count());
  stream_.queue().download(tensor.mutable_data(), place, tensor.byte_count());
}

bool Frame::is_shared_result(int slot) const {
  return exchange_ != nullptr && std::ranges::count(schedule_.result_slots, slot) > 0;
}

const Tensor& Frame::on_host(int slot) {
  if (is_on_device_[slot]) tensors_[slot] = exchange_->to_host(tensors_[slot]);
  is_on_device_[slot] = false;
  return tensors_[slot];
}

void Frame::run_on_host(const Schedule::Task& task, Call& call, RunState& state) {
  Tensors outputs = evaluate_on_host(
      task, state.bindings, [&](int slot) { return on_host(slot).data(); },
      [&](int region, const Tensors& inputs) { return call.regions[region].run(inputs, state); });
  auto slot = task.slots.end() - std::ssize(outputs);
  for (Tensor& output : outputs) tensors_[*slot++] = std::move(output);
}

void Frame::run_task(const Schedule::Task& task, Call& call, RunState& state,
                     const Tensors& destinations) {
  if (std::holds_alternative<HostCall>(task.step->call)) {
    stream_.finish();
    with_context([&] { return to_string(task.step->origin); },
                 [&] {
                   state.profiler.time(task, state.bindings,
                                       [&] { run_on_host(task, call, state); });
                 });
  } else if (std::holds_alternative<Transfer>(task.step->call)) {
    state.profiler.time(task, state.bindings, [&] {
      transfer(task, state.bindings, destinations);
      if (state.profiler.is_on()) stream_.finish();
    });
  } else if (!call.dispatches.empty()) {
    state.profiler.is_on() ? launch_profiled(call, state) : launch(call);
    if (call.can_fail) stream_.expect_status();
  }
}

Tensors Frame::run(const Tensors& inputs, RunState& state, const Tensors& destinations) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors_[schedule_.parameter_slots[i]] = inputs[i];
    is_on_device_[schedule_.parameter_slots[i]] = exchange_ != nullptr;
  }
  for (size_t number = 0; number < stages_.size(); ++number) {
    prepare(number, state.bindings);
    const std::vector<Schedule::Task>& tasks = schedule_.stages[number].tasks;
    for (size_t i = 0; i < tasks.size(); ++i)
      run_task(tasks[i], stages_[number].calls[i], state, destinations);
  }
  return finish(state.bindings);
}

Tensors Frame::finish(const Bindings& bindings) {
  exchange_ != nullptr ? stream_.hand_over() : stream_.finish();
  Tensors results = take_results(schedule_, tensors_, bindings);
  for (size_t i = 0; i < results.size() && exchange_ != nullptr; ++i) {
    if (!is_on_device_[schedule_.result_slots[i]]) results[i] = exchange_->to_device(results[i]);
  }
  return results;
}

}  // namespace kiln::gpu
