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

// A temporary that has grown gets up to so many bytes to spare, since a decoder's will grow again.
constexpr int64_t kMaxHeadroom = 32 << 10;

// Whether each temporary fits its place, and leaves little of it unused.
bool still_serve(const std::vector<Lifetime>& places, const std::vector<Lifetime>& temporaries) {
  return std::ranges::equal(places, temporaries, [](const Lifetime& place, const Lifetime& x) {
    return x.bytes >= 0 && x.bytes <= place.bytes && place.bytes - x.bytes <= 2 * kMaxHeadroom;
  });
}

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
  int64_t serial;  // of this launch, within its workspace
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

Frame::Frame(const Schedule& schedule, const Jit& jit, const Options& options, size_t depth)
    : BasicFrame(schedule,
                 [&](const Schedule& region) {
                   return std::make_unique<Frame>(region, jit, options, depth + 1);
                 }),
      jit_(jit),
      options_(options),
      depth_(depth),
      stages_(schedule.stages.size()),
      addresses_(schedule.buffers.size()) {
  for (int slot = 0; slot < std::ssize(addresses_); ++slot) note_address(slot);
}

void Frame::note_address(int slot) { addresses_[slot] = address_of(tensors_[slot].data()); }

void Frame::begin_run() {
  for (const int slot : schedule_.parameter_slots) note_address(slot);
}

void Frame::plan(size_t number, const Bindings& bindings) {
  const Schedule::Stage& scheduled = schedule_.stages[number];
  Stage& stage = stages_[number];
  stage.sizes = evaluate(scheduled.sizes, bindings);
  stage.scratch_bytes = 0;
  for (const Schedule::Task& task : scheduled.tasks) {
    if (!std::holds_alternative<KernelCall>(task.step->call)) continue;
    stage.scratch_bytes = std::max(stage.scratch_bytes, stage.sizes[task.scratch_bytes]);
  }
  std::vector<Lifetime> lifetimes = sized_lifetimes(schedule_, scheduled, stage.sizes);
  if (number >= placed_stages_ || !still_serve(stage.places, lifetimes))
    place_temporaries(number, std::move(lifetimes));
}

void Frame::place_temporaries(size_t number, std::vector<Lifetime> lifetimes) {
  if (std::exchange(placed_stages_, number + 1) != number) {
    planner_ = {};  // It gives those of the earlier stages the places that they have.
    for (const Stage& earlier : std::span(stages_).first(number)) {
      for (const Lifetime& lifetime : earlier.places) planner_.place(lifetime);
    }
  }
  Stage& stage = stages_[number];
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    int64_t& bytes = lifetimes[i].bytes;
    if (!stage.places.empty() && bytes > stage.places[i].bytes && bytes < kMaxSize)
      bytes += std::min(bytes, kMaxHeadroom);
    addresses_[schedule_.stages[number].temporaries[i]] = arena_ + planner_.place(lifetimes[i]);
  }
  stage.places = std::move(lifetimes);
  stage.arena_bytes = planner_.bytes();
}

void Frame::move_arena(const std::byte* arena) {
  const int64_t distance = address_of(arena) - std::exchange(arena_, address_of(arena));
  if (distance == 0) return;
  for (const Schedule::Stage& stage : schedule_.stages) {
    for (const int slot : stage.temporaries) addresses_[slot] += distance;
  }
}

void Frame::run_stage(size_t number, RunState& state, const Tensors& destinations) {
  auto& run = static_cast<CpuRun&>(state);
  const Schedule::Stage& scheduled = schedule_.stages[number];
  const Stage& stage = stages_[number];
  move_arena(run.workspace.arena(depth_, stage.arena_bytes));
  run.workspace.reserve_scratch(stage.scratch_bytes);
  for (const int slot : scheduled.results) {
    tensors_[slot] = allocate(slot, run, destinations);
    note_address(slot);
  }
  for (const Schedule::Task& task : scheduled.tasks) {
    as_step(task, run, [&] { run_task(task, stage.sizes, run); });
    for (const int slot : task.last_uses) tensors_[slot] = {};
  }
}

void Frame::run_task(const Schedule::Task& task, const Sizes& sizes, CpuRun& run) {
  check_stop();
  if (std::holds_alternative<HostCall>(task.step->call)) {
    for (const int slot : run_on_host(task, run)) note_address(slot);
    return;
  }
  if (sizes[task.items] <= 0 || is_in_place(task)) return;
  if (options_.guards_buffers) return run_guarded(task, sizes, run);
  launch(task, sizes, run, addresses_, run.workspace.scratch(), run.workspace.scratch_stride());
}

bool Frame::is_in_place(const Schedule::Task& task) const {
  return task.carried_slots &&
         addresses_[task.carried_slots->first] == addresses_[task.carried_slots->second];
}

// Launches twice, on copies of the buffers and on scratch of the exact size: first with their
// starts against guard pages, and then with their ends. Inputs and weights cannot be written.
void Frame::run_guarded(const Schedule::Task& task, const Sizes& sizes, CpuRun& run) {
  using Edge = GuardedMemory::Edge;
  for (const Edge edge : {Edge::Start, Edge::End}) {
    Sizes addresses(addresses_.size());
    std::map<int, GuardedMemory> copies;
    for (const int slot : task.slots) {
      if (slot == 0 || copies.contains(slot)) continue;
      const Buffer& buffer = *schedule_.buffers[slot];
      const int64_t bytes =
          element_count(evaluate(buffer.type.shape, run.bindings)) * size_of(buffer.type.dtype);
      GuardedMemory& copy = copies.try_emplace(slot, bytes, edge).first->second;
      std::copy_n(memory_of(slot), bytes, copy.data());
      if (!is_written_by_kernels(buffer)) copy.make_read_only();
      addresses[slot] = address_of(copy.data());
    }
    const GuardedMemory scratch(sizes[task.scratch_bytes], edge, options_.threads);
    launch(task, sizes, run, addresses, scratch.data(), scratch.stride());
    for (const auto& [slot, copy] : copies) {
      if (edge == Edge::End && is_written_by_kernels(*schedule_.buffers[slot])) {
        std::copy_n(copy.data(), copy.bytes(), memory_of(slot));
      }
    }
  }
}

void Frame::launch(const Schedule::Task& task, const Sizes& sizes, CpuRun& run,
                   const Sizes& addresses, std::byte* scratch, int64_t scratch_stride) {
  arguments_.resize(task.slots.size());
  for (size_t i = 0; i < task.slots.size(); ++i) {
    arguments_[i] = addresses[task.slots[i]] + sizes[task.arguments[i]];
  }
  const auto& kernel = std::get<KernelCall>(task.step->call);
  Invocation invocation{jit_.function(kernel.function),
                        kernel.launch.denormals,
                        arguments_.data(),
                        scratch,
                        scratch_stride,
                        run.workspace.next_launch()};
  const int64_t items = sizes[task.items];
  if (options_.threads > 1 && items > 1 && sizes[task.instructions] >= kInstructionsWorthSharing) {
    run.region.parallel_for({Invocation::run, &invocation, items});
  } else {
    Invocation::run(&invocation, 0, items, 0);
  }
  if (invocation.status == kIndexOutOfRange) fail("an index is out of range");
}

}  // namespace kiln::cpu
