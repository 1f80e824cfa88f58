#include "targets/cpu/frame.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/stop.h"
#include "targets/cpu/guarded_memory.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {
namespace {

// Below this, handing work to another core and fetching its results takes longer than the work.
constexpr int64_t kInstructionsWorthSharing = 24'000;

int64_t address_of(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

bool is_written_by_kernels(const Buffer& buffer) {
  return buffer.kind == Buffer::Kind::Temporary || buffer.kind == Buffer::Kind::Result;
}

// One call of a kernel, as the thread pool sees it.
struct Invocation {
  KernelFunction function;
  Denormals denormals;
  const int64_t* arguments;
  std::byte* scratch;
  int64_t scratch_bytes;
  int64_t serial;  // of this launch, within its frame
  std::atomic<int> status = 0;

  static void run(void* context, int64_t begin, int64_t end, int member) {
    auto& self = *static_cast<Invocation*>(context);
    auto* scratch = reinterpret_cast<int64_t*>(self.scratch + member * self.scratch_bytes);
    // The second word tells which launch this thread last took part in.
    if (std::exchange(scratch[1], self.serial) != self.serial) scratch[0] = 0;
    const FloatMode mode(self.denormals);
    const int status = self.function(self.arguments, begin, end, scratch);
    if (status != 0) self.status.store(status, std::memory_order_relaxed);
  }
};

}  // namespace

void ChargedArena::reserve(int64_t bytes) {
  if (bytes <= charge_.bytes()) return;
  charge_ = {};  // first, since the arena never holds its old and its new memory together
  charge_ = MemoryCharge(bytes);
  arena_.reserve(bytes);
}

Frame::Frame(const Schedule& schedule, const Jit& jit, int threads)
    : schedule_(schedule),
      jit_(jit),
      threads_(threads),
      addresses_(schedule.buffers.size()),
      tensors_(schedule.buffers.size()) {
  for (size_t slot = 1; slot < schedule.buffers.size(); ++slot) {
    hold(static_cast<int>(slot), schedule.buffers[slot]->contents);
  }
  for (const Schedule::Stage& stage : schedule.stages) {
    std::vector<Call>& calls = stages_.emplace_back().calls;
    for (const Schedule::Task& task : stage.tasks) {
      std::vector<Frame>& regions = calls.emplace_back().regions;
      for (const Schedule& region : task.regions) regions.emplace_back(region, jit, threads);
    }
  }
}

void Frame::hold(int slot, Tensor tensor) {
  addresses_[slot] = address_of(tensor.data());
  tensors_[slot] = std::move(tensor);
}

void Frame::prepare(const Schedule::Stage& stage, Prepared& prepared, const Bindings& bindings) {
  if (has_values(stage, prepared.symbol_values, bindings)) return;
  place_temporaries(stage, prepared.arena, bindings);
  for (size_t i = 0; i < stage.tasks.size(); ++i) {
    if (const auto* kernel = std::get_if<KernelCall>(&stage.tasks[i].step->call)) {
      prepare_call(kernel->launch, prepared.calls[i], bindings);
    }
  }
  scratch_.reserve(scratch_bytes_ * threads_);
  for (int member = 0; member < threads_ && scratch_bytes_ > 0; ++member) {
    std::fill_n(scratch_.data() + member * scratch_bytes_, kCacheLineBytes, std::byte());
  }
  prepared.symbol_values = permuted(bindings, stage.symbols);
}

void Frame::place_temporaries(const Schedule::Stage& stage, ChargedArena& arena,
                              const Bindings& bindings) {
  const ArenaLayout layout = plan_stage(schedule_, stage, bindings);
  arena.reserve(layout.bytes);
  for (size_t i = 0; i < stage.temporaries.size(); ++i) {
    addresses_[stage.temporaries[i]] = address_of(arena.data()) + layout.offsets[i];
  }
}

void Frame::prepare_call(const Launch& launch, Call& call, const Bindings& bindings) {
  call.offsets.clear();
  for (const Argument& argument : launch.arguments) {
    call.offsets.push_back(argument.value.evaluate(bindings));
  }
  call.items = launch.items.evaluate(bindings);
  call.is_shared = threads_ > 1 && call.items > 1 &&
                   launch.instructions.evaluate(bindings) >= kInstructionsWorthSharing;
  // Threads whose scratch shared a page would disturb each other through the prefetchers.
  const Dim bytes = round_up(launch.scratch_bytes.evaluate(bindings), 4096);
  scratch_bytes_ = std::max(scratch_bytes_, bytes.constant());
}

void Frame::run_kernel(const Schedule::Task& task, const Call& call, RunState& state) {
  if (call.items <= 0) return;
  if (state.guards_buffers) return run_guarded(task, call, state);
  launch(task, call, state.team, addresses_, scratch_.data(), scratch_bytes_);
}

// Launches twice, on copies of the buffers and on scratch of the exact size: first with their
// starts against guard pages, and then with their ends. Inputs and weights cannot be written.
void Frame::run_guarded(const Schedule::Task& task, const Call& call, RunState& state) {
  using Edge = GuardedMemory::Edge;
  const Dim& scratch_bytes = std::get<KernelCall>(task.step->call).launch.scratch_bytes;
  for (const Edge edge : {Edge::Start, Edge::End}) {
    Sizes addresses(addresses_.size());
    std::map<int, GuardedMemory> copies;
    for (const int slot : task.slots) {
      if (slot == 0 || copies.contains(slot)) continue;
      const Buffer& buffer = *schedule_.buffers[slot];
      const int64_t bytes =
          element_count(evaluate(buffer.type.shape, state.bindings)) * size_of(buffer.type.dtype);
      GuardedMemory& copy = copies.try_emplace(slot, bytes, edge).first->second;
      std::copy_n(memory_of(slot), bytes, copy.data());
      if (!is_written_by_kernels(buffer)) copy.make_read_only();
      addresses[slot] = address_of(copy.data());
    }
    const GuardedMemory scratch(scratch_bytes.evaluate(state.bindings), edge, threads_);
    launch(task, call, state.team, addresses, scratch.data(), scratch.stride());
    for (const auto& [slot, copy] : copies) {
      if (edge == Edge::End && is_written_by_kernels(*schedule_.buffers[slot])) {
        std::copy_n(copy.data(), copy.bytes(), memory_of(slot));
      }
    }
  }
}

void Frame::launch(const Schedule::Task& task, const Call& call, Team& team, const Sizes& addresses,
                   std::byte* scratch, int64_t scratch_stride) {
  arguments_.resize(task.slots.size());
  for (size_t i = 0; i < task.slots.size(); ++i) {
    arguments_[i] = addresses[task.slots[i]] + call.offsets[i];
  }
  const auto& kernel = std::get<KernelCall>(task.step->call);
  Invocation invocation{jit_.function(kernel.function),
                        kernel.launch.denormals,
                        arguments_.data(),
                        scratch,
                        scratch_stride,
                        ++launches_};
  if (call.is_shared) {
    team.share({Invocation::run, &invocation, call.items});
  } else {
    Invocation::run(&invocation, 0, call.items, 0);
  }
  if (invocation.status == kIndexOutOfRange) fail("an index is out of range");
}

void Frame::run_on_host(const Schedule::Task& task, Call& call, RunState& state) {
  Tensors outputs = evaluate_on_host(
      task, state.bindings, [&](int slot) { return memory_of(slot); },
      [&](int region, const Tensors& inputs) { return call.regions[region].run(inputs, state); });
  auto slot = task.slots.end() - std::ssize(outputs);
  for (Tensor& output : outputs) hold(*slot++, std::move(output));
}

void Frame::run_stage(const Schedule::Stage& stage, Prepared& prepared, RunState& state,
                      const Tensors& destinations) {
  prepare(stage, prepared, state.bindings);
  for (const int slot : stage.results)
    hold(slot, place_tensor(schedule_, slot, state.bindings, destinations));
  for (size_t i = 0; i < stage.tasks.size(); ++i) {
    const Schedule::Task& task = stage.tasks[i];
    const auto run_task = [&] {
      check_stop();
      if (std::holds_alternative<HostCall>(task.step->call))
        return run_on_host(task, prepared.calls[i], state);
      run_kernel(task, prepared.calls[i], state);
    };
    with_context([&] { return to_string(task.step->origin); },
                 [&] { state.profiler.time(task, state.bindings, run_task); });
  }
}

Tensors Frame::run(const Tensors& inputs, RunState& state, const Tensors& destinations) {
  for (size_t i = 0; i < inputs.size(); ++i) hold(schedule_.parameter_slots[i], inputs[i]);
  for (size_t i = 0; i < stages_.size(); ++i) {
    run_stage(schedule_.stages[i], stages_[i], state, destinations);
  }
  return take_results(schedule_, tensors_, state.bindings);
}

}  // namespace kiln::cpu
