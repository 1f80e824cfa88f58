#include "targets/common/schedule.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "ops/assert.h"
#include "ops/constant.h"
#include "targets/common/dim_table.h"

namespace kiln {
namespace {

StepProfile describe(const Step& step) {
  if (const auto* call = std::get_if<KernelCall>(&step.call)) {
    return {.kernel = call->launch.description, .origin = step.origin, .layer = call->launch.layer};
  }
  if (const auto* transfer = std::get_if<Transfer>(&step.call)) {
    return {transfer->is_upload ? "upload" : "download", step.origin};
  }
  const auto& call = std::get<HostCall>(step.call);
  // Control flow, reading sizes and raising errors are the host's own work.
  const bool is_fallback =
      call.regions.empty() && call.op.as<Bind>() == nullptr && call.op.as<Assert>() == nullptr;
  return {std::string(call.op.name()), step.origin, is_fallback};
}

std::vector<int> symbols_of(const Schedule::Stage& stage) {
  Shape dims = stage.sizes;
  for (const auto& [check, origin] : stage.segment->checks) dims.push_back(check.condition.value);
  std::set<int> ids;
  for (const Dim& dim : dims) {
    for (const Symbol* symbol : dim.symbols()) ids.insert(symbol->id);
  }
  return {ids.begin(), ids.end()};
}

class Scheduler {
 public:
  Scheduler(const Program& program, Profile& blank_profile)
      : blank_profile_(blank_profile), schedule_{&program} {
    slot_of(nullptr);
    for (const auto& buffer : program.parameters)
      schedule_.parameter_slots.push_back(slot_of(buffer));
    for (const Segment& segment : program.segments) add_stage(segment);
    for (const View& result : program.results)
      schedule_.result_slots.push_back(slot_of(result.buffer));
    find_lifetimes();
    find_last_uses();
  }

  Schedule take() { return std::move(schedule_); }

 private:
  // A buffer comes to life in the stage that first mentions it.
  int slot_of(const std::shared_ptr<Buffer>& buffer) {
    const auto [entry, is_new] = slots_.try_emplace(buffer.get(), schedule_.buffers.size());
    const int slot = entry->second;
    if (!is_new) return slot;
    schedule_.buffers.push_back(buffer.get());
    if (buffer == nullptr || buffer->kind == Buffer::Kind::Constant) return slot;
    if (buffer->kind == Buffer::Kind::Temporary) {
      schedule_.stages.back().temporaries.push_back(slot);
      std::vector<int>& shape = schedule_.stages.back().shapes.emplace_back();
      for (const Dim& size : buffer->type.shape) shape.push_back(sizes_.add(size));
      return slot;
    }
    if (buffer->kind == Buffer::Kind::Result) schedule_.stages.back().results.push_back(slot);
    schedule_.tensor_slots.push_back(slot);
    return slot;
  }

  void add_stage(const Segment& segment) {
    Schedule::Stage& stage = schedule_.stages.emplace_back(Schedule::Stage{&segment});
    for (const Step& step : segment.steps) {
      Schedule::Task& task = stage.tasks.emplace_back(Schedule::Task{&step, blank_profile_.size()});
      blank_profile_.push_back(describe(step));
      std::visit([&](const auto& call) { fill(task, call); }, step.call);
      if (step.carries)
        task.carried_slots = {slot_of(step.carries->first), slot_of(step.carries->second)};
    }
    stage.sizes = std::exchange(sizes_, {}).dims();
    stage.symbols = symbols_of(stage);
  }

  void fill(Schedule::Task& task, const KernelCall& call) {
    task.items = sizes_.add(call.launch.items);
    task.scratch_bytes = sizes_.add(call.launch.scratch_bytes);
    task.instructions = sizes_.add(call.launch.instructions);
    for (const Argument& argument : call.launch.arguments) {
      task.slots.push_back(slot_of(argument.buffer));
      task.arguments.push_back(sizes_.add(argument.value));
    }
  }

  void fill(Schedule::Task& task, const HostCall& call) {
    for (const View& input : call.inputs) task.slots.push_back(slot_of(input.buffer));
    for (const auto& output : call.outputs) {
      task.slots.push_back(slot_of(output));
      task.result_types.push_back(output->type);
    }
    for (const Program& region : call.regions) {
      task.regions.push_back(make_schedule(region, blank_profile_));
    }
  }

  void fill(Schedule::Task& task, const Transfer& transfer) {
    task.slots = {slot_of(transfer.on_device.buffer), slot_of(transfer.on_host)};
  }

  void find_lifetimes() {
    std::vector<std::optional<Lifetime>> lifetimes(schedule_.buffers.size());
    int time = 0;
    for (const Schedule::Stage& stage : schedule_.stages) {
      for (const Schedule::Task& task : stage.tasks) {
        for (const int slot : task.slots) {
          if (!lifetimes[slot]) lifetimes[slot] = {0, time, time};
          lifetimes[slot]->last = time;
        }
        ++time;
      }
    }
    for (Schedule::Stage& stage : schedule_.stages) {
      for (const int slot : stage.temporaries) stage.lifetimes.push_back(*lifetimes[slot]);
    }
  }

  void find_last_uses() {
    std::vector<bool> is_open(schedule_.buffers.size());
    for (const int slot : schedule_.tensor_slots) is_open[slot] = true;
    for (const int slot : schedule_.result_slots) is_open[slot] = false;
    for (auto stage = schedule_.stages.rbegin(); stage != schedule_.stages.rend(); ++stage) {
      for (auto task = stage->tasks.rbegin(); task != stage->tasks.rend(); ++task) {
        for (const int slot : task->slots) {
          if (is_open[slot]) task->last_uses.push_back(slot);
          is_open[slot] = false;
        }
      }
    }
  }

  Profile& blank_profile_;
  Schedule schedule_;
  std::unordered_map<const Buffer*, int> slots_;
  DimTable sizes_;  // of the stage being added
};

}  // namespace

void enforce_checks(const Schedule::Stage& stage, const Bindings& bindings) {
  for (const auto& entry : stage.segment->checks) {
    with_context([&] { return to_string(entry.second); }, [&] { entry.first.enforce(bindings); });
  }
}

std::vector<Lifetime> sized_lifetimes(const Schedule& schedule, const Schedule::Stage& stage,
                                      const Sizes& sizes) {
  std::vector<Lifetime> lifetimes = stage.lifetimes;
  Sizes shape;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    shape.clear();
    for (const int number : stage.shapes[i]) shape.push_back(sizes[number]);
    lifetimes[i].bytes =
        element_count(shape) * size_of(schedule.buffers[stage.temporaries[i]]->type.dtype);
  }
  return lifetimes;
}

bool has_values(const Schedule::Stage& stage, const std::optional<Sizes>& values,
                const Bindings& bindings) {
  const auto is_unchanged = [&](int64_t value, int symbol) { return value == bindings[symbol]; };
  return values && std::ranges::equal(*values, stage.symbols, is_unchanged);
}

Schedule make_schedule(const Program& program, Profile& blank_profile) {
  return Scheduler(program, blank_profile).take();
}

}  // namespace kiln
