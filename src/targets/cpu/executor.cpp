#include "targets/cpu/executor.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/error.h"
#include "ops/constant.h"
#include "runtime/arena.h"

namespace kiln::cpu {

// A step, with its buffers as slots.
struct Executor::Task {
  const Step* step;
  size_t profile_entry;
  std::vector<int> slots;  // of a kernel's arguments, or of a host call's inputs and then outputs
  KernelFunction function = nullptr;
  std::vector<std::unique_ptr<Executor>> regions;
};

// A segment, with the buffers that come to life in it.
struct Executor::Stage {
  const Segment* segment;
  std::vector<Task> tasks;
  std::vector<int> symbols;  // on which its preparation depends
  std::vector<int> results;
  std::vector<int> temporaries;
  std::vector<Lifetime> lifetimes;  // of the temporaries, without their sizes
};

// A stage's sizes, worked out for some values of its symbols.
struct Executor::Prepared {
  struct Call {
    Sizes offsets;
    int64_t items = 0;
    bool is_shared = false;
  };

  std::optional<Sizes> symbol_values;
  std::vector<Call> calls;
  int64_t scratch_bytes = 0;
  Arena arena;
};

struct Executor::Frame {
  Sizes addresses;  // by slot
  Tensors tensors;
  std::vector<Prepared> stages;
  Sizes arguments;
  Arena scratch;
};

namespace {

// Below this, handing work to another core and fetching its results takes longer than the work.
constexpr int64_t kInstructionsWorthSharing = 24'000;

int64_t address_of(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

Dim bytes_of(const Buffer& buffer) {
  return element_count(buffer.type.shape) * size_of(buffer.type.dtype);
}

StepProfile describe(const Step& step) {
  if (const auto* call = std::get_if<KernelCall>(&step.call)) {
    return {call->launch.description, step.origin};
  }
  const auto& call = std::get<HostCall>(step.call);
  // Control flow and reading sizes are the host's own work.
  const bool is_fallback = call.regions.empty() && call.op.as<Bind>() == nullptr;
  return {std::string(call.op.name()), step.origin, is_fallback};
}

// One call of a kernel, as the thread pool sees it.
struct Invocation {
  KernelFunction function;
  const int64_t* arguments;
  std::byte* scratch;
  int64_t scratch_bytes;
  std::atomic<int> status = 0;

  static void run(void* context, int64_t begin, int64_t end, int member) {
    auto& self = *static_cast<Invocation*>(context);
    const int status =
        self.function(self.arguments, begin, end, self.scratch + member * self.scratch_bytes);
    if (status != 0) self.status.store(status, std::memory_order_relaxed);
  }
};

// Runs `work`, and adds to the profile the time that its regions' steps have not claimed.
template <class Work>
void profiled(RunState& state, size_t entry, const Step& step, Work work) {
  if (state.profile == nullptr) return work();
  const double claimed = state.profiled_seconds;
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  StepProfile& profile = (*state.profile)[entry];
  profile.seconds += elapsed.count() - (state.profiled_seconds - claimed);
  state.profiled_seconds = claimed + elapsed.count();
  if (const auto* call = std::get_if<KernelCall>(&step.call)) {
    profile.flops += static_cast<double>(call->launch.flops.evaluate(state.bindings));
  }
}

}  // namespace

Executor::Executor(const Program& program, const Jit& jit, int threads, Profile& blank_profile)
    : program_(program), threads_(threads) {
  slot_of(nullptr);
  for (const auto& buffer : program.parameters) parameter_slots_.push_back(slot_of(buffer));
  for (const Segment& segment : program.segments) add_stage(segment, jit, blank_profile);
  for (const View& result : program.results) result_slots_.push_back(slot_of(result.buffer));
  find_lifetimes();
}

Executor::~Executor() {
  for (std::atomic<Frame*>& frame : idle_frames_) delete frame.load();
}

// A buffer comes to life in the stage that first mentions it.
int Executor::slot_of(const std::shared_ptr<Buffer>& buffer) {
  const auto [entry, is_new] = slots_.try_emplace(buffer.get(), buffers_.size());
  const int slot = entry->second;
  if (!is_new) return slot;
  buffers_.push_back(buffer.get());
  if (buffer == nullptr || buffer->kind == Buffer::Kind::Constant) return slot;
  if (buffer->kind == Buffer::Kind::Result) stages_.back().results.push_back(slot);
  (buffer->kind == Buffer::Kind::Temporary ? stages_.back().temporaries : tensor_slots_)
      .push_back(slot);
  return slot;
}

void Executor::add_stage(const Segment& segment, const Jit& jit, Profile& blank_profile) {
  Stage& stage = stages_.emplace_back(Stage{&segment});
  std::set<int> symbols;
  const auto depend_on = [&](const Dim& dim) {
    for (const Symbol* symbol : dim.symbols()) symbols.insert(symbol->id);
  };
  for (const auto& [check, origin] : segment.checks) depend_on(check.condition.value);
  for (const Step& step : segment.steps) {
    Task& task = stage.tasks.emplace_back(Task{&step, blank_profile.size()});
    blank_profile.push_back(describe(step));
    if (const auto* call = std::get_if<KernelCall>(&step.call)) {
      task.function = jit.function(call->function);
      depend_on(call->launch.items);
      depend_on(call->launch.scratch_bytes);
      for (const Argument& argument : call->launch.arguments) {
        task.slots.push_back(slot_of(argument.buffer));
        depend_on(argument.value);
      }
      continue;
    }
    const auto& call = std::get<HostCall>(step.call);
    for (const View& input : call.inputs) task.slots.push_back(slot_of(input.buffer));
    for (const auto& output : call.outputs) task.slots.push_back(slot_of(output));
    for (const Program& region : call.regions) {
      task.regions.push_back(std::make_unique<Executor>(region, jit, threads_, blank_profile));
    }
  }
  for (const int slot : stage.temporaries) depend_on(bytes_of(*buffers_[slot]));
  stage.symbols.assign(symbols.begin(), symbols.end());
}

void Executor::find_lifetimes() {
  std::vector<std::optional<Lifetime>> lifetimes(buffers_.size());
  int time = 0;
  for (const Stage& stage : stages_) {
    for (const Task& task : stage.tasks) {
      for (const int slot : task.slots) {
        if (!lifetimes[slot]) lifetimes[slot] = {0, time, time};
        lifetimes[slot]->last = time;
      }
      ++time;
    }
  }
  for (Stage& stage : stages_) {
    for (const int slot : stage.temporaries) stage.lifetimes.push_back(*lifetimes[slot]);
  }
}

std::unique_ptr<Executor::Frame> Executor::take_frame() const {
  for (std::atomic<Frame*>& idle : idle_frames_) {
    if (Frame* frame = idle.exchange(nullptr)) return std::unique_ptr<Frame>(frame);
  }
  auto frame = std::make_unique<Frame>();
  frame->stages.resize(stages_.size());
  for (const Buffer* buffer : buffers_) {
    frame->tensors.push_back(buffer != nullptr ? buffer->contents : Tensor());
    frame->addresses.push_back(address_of(frame->tensors.back().data()));
  }
  return frame;
}

void Executor::keep_frame(std::unique_ptr<Frame> frame) const {
  for (const int slot : tensor_slots_) frame->tensors[slot] = {};
  // Each exchange hands on the frame that it displaces; the one displaced last is dropped.
  for (size_t i = 0; i < idle_frames_.size() && frame; ++i) {
    frame.reset(idle_frames_[i].exchange(frame.release()));
  }
}

void Executor::prepare(size_t stage_index, Frame& frame, const Bindings& bindings) const {
  const Stage& stage = stages_[stage_index];
  Prepared& prepared = frame.stages[stage_index];
  if (prepared.symbol_values &&
      std::ranges::equal(*prepared.symbol_values, stage.symbols,
                         [&](int64_t value, int symbol) { return value == bindings[symbol]; })) {
    return;
  }
  for (const auto& entry : stage.segment->checks) {
    with_context([&] { return to_string(entry.second); }, [&] { entry.first.enforce(bindings); });
  }

  std::vector<Lifetime> lifetimes = stage.lifetimes;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    const Type& type = buffers_[stage.temporaries[i]]->type;
    lifetimes[i].bytes = element_count(evaluate(type.shape, bindings)) * size_of(type.dtype);
  }
  const ArenaLayout layout = plan_arena(lifetimes);
  prepared.arena.reserve(layout.bytes);
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    frame.addresses[stage.temporaries[i]] = address_of(prepared.arena.data()) + layout.offsets[i];
  }

  prepared.calls.resize(stage.tasks.size());
  prepared.scratch_bytes = 0;
  for (size_t i = 0; i < stage.tasks.size(); ++i) {
    const auto* kernel = std::get_if<KernelCall>(&stage.tasks[i].step->call);
    if (kernel == nullptr) continue;
    const Launch& launch = kernel->launch;
    Prepared::Call& call = prepared.calls[i];
    call.offsets.clear();
    for (const Argument& argument : launch.arguments) {
      call.offsets.push_back(argument.value.evaluate(bindings));
    }
    call.items = launch.items.evaluate(bindings);
    call.is_shared = threads_ > 1 && call.items > 1 &&
                     launch.instructions.evaluate(bindings) >= kInstructionsWorthSharing;
    prepared.scratch_bytes =
        std::max(prepared.scratch_bytes, launch.scratch_bytes.evaluate(bindings));
  }
  // Threads whose scratch shared a page would disturb each other through the prefetchers.
  prepared.scratch_bytes = round_up(prepared.scratch_bytes, 4096).constant();
  frame.scratch.reserve(prepared.scratch_bytes * threads_);
  prepared.symbol_values = permuted(bindings, stage.symbols);
}

void Executor::run_stage(size_t stage_index, Frame& frame, RunState& state) const {
  prepare(stage_index, frame, state.bindings);
  const Stage& stage = stages_[stage_index];
  const Prepared& prepared = frame.stages[stage_index];
  const auto hold = [&](int slot, Tensor tensor) {
    frame.addresses[slot] = address_of(tensor.data());
    frame.tensors[slot] = std::move(tensor);
  };
  for (const int slot : stage.results) {
    const Type& type = buffers_[slot]->type;
    hold(slot, Tensor(type.dtype, evaluate(type.shape, state.bindings)));
  }

  const auto run_kernel = [&](const Task& task, const Prepared::Call& call) {
    if (call.items <= 0) return;
    frame.arguments.resize(task.slots.size());
    for (size_t i = 0; i < task.slots.size(); ++i) {
      frame.arguments[i] = frame.addresses[task.slots[i]] + call.offsets[i];
    }
    Invocation invocation{task.function, frame.arguments.data(), frame.scratch.data(),
                          prepared.scratch_bytes};
    if (call.is_shared) {
      state.team.share({Invocation::run, &invocation, call.items});
    } else {
      Invocation::run(&invocation, 0, call.items, 0);
    }
    if (invocation.status == kIndexOutOfRange) fail("an index is out of range");
  };

  const auto run_on_host = [&](const Task& task, const HostCall& call) {
    auto slot = task.slots.begin();
    Tensors inputs;
    for (const View& view : call.inputs) {
      const int64_t address =
          frame.addresses[*slot++] + view.offset.evaluate(state.bindings) * size_of(view.dtype());
      inputs.emplace_back(view.dtype(), evaluate(view.shape, state.bindings),
                          reinterpret_cast<const void*>(address), nullptr);  // NOLINT(*-int-to-ptr)
    }
    Types types;
    for (const auto& output : call.outputs) types.push_back(output->type);
    const auto run_region = [&](int region, const Tensors& arguments) {
      return task.regions[region]->run(arguments, state);
    };
    for (Tensor& output : evaluate(call.op, inputs, types, state.bindings, run_region)) {
      // It may be an input, whose place in the arena is soon given to another buffer.
      hold(*slot++, output.is_sole_owner() ? std::move(output) : output.clone());
    }
  };

  for (size_t i = 0; i < stage.tasks.size(); ++i) {
    const Task& task = stage.tasks[i];
    const auto run_task = [&] {
      const auto* host_call = std::get_if<HostCall>(&task.step->call);
      host_call != nullptr ? run_on_host(task, *host_call) : run_kernel(task, prepared.calls[i]);
    };
    with_context([&] { return to_string(task.step->origin); },
                 [&] { profiled(state, task.profile_entry, *task.step, run_task); });
  }
}

Tensors Executor::run(const Tensors& inputs, RunState& state) const {
  // A run that fails drops its frame, so nothing half prepared is ever reused.
  std::unique_ptr<Frame> frame = take_frame();
  for (size_t i = 0; i < inputs.size(); ++i) {
    frame->tensors[parameter_slots_[i]] = inputs[i];
    frame->addresses[parameter_slots_[i]] = address_of(inputs[i].data());
  }
  for (size_t stage = 0; stage < stages_.size(); ++stage) run_stage(stage, *frame, state);
  Tensors results;
  results.reserve(result_slots_.size());
  for (size_t i = 0; i < result_slots_.size(); ++i) {
    const Sizes sizes = evaluate(program_.results[i].shape, state.bindings);
    results.push_back(frame->tensors[result_slots_[i]].reshaped(sizes));
  }
  keep_frame(std::move(frame));
  return results;
}

}  // namespace kiln::cpu
