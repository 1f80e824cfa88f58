#include "targets/gpu/residency.h"

#include <ranges>

#include "ops/control.h"

namespace kiln::gpu {
namespace {

auto tasks_of(const Schedule& schedule) {
  return schedule.stages | std::views::transform(&Schedule::Stage::tasks) | std::views::join;
}

// The temporary that is copied to or from the tensor in `slot`.
std::optional<int> twin_of(const Schedule& schedule, int slot) {
  for (const Schedule::Task& task : tasks_of(schedule)) {
    if (std::holds_alternative<Transfer>(task.step->call) && task.slots[1] == slot)
      return task.slots[0];
  }
  return std::nullopt;
}

class Analysis {
 public:
  Residencies run(const Schedule& schedule, std::span<const Cache> caches) {
    add(schedule);
    for (const Cache& cache : caches) {
      for (const int slot :
           {schedule.parameter_slots[cache.input], schedule.result_slots[cache.result]}) {
        alias(schedule, slot, cache.input, cache.result);
      }
    }
    return std::move(all_);
  }

 private:
  std::vector<bool>& add(const Schedule& schedule) {
    std::vector<bool>& on_host = all_[&schedule].is_read_on_host;
    on_host.resize(schedule.buffers.size());
    for (const Schedule::Task& task : tasks_of(schedule)) {
      const auto* call = std::get_if<HostCall>(&task.step->call);
      if (call == nullptr) continue;
      const std::vector<bool> reads = task.regions.empty() ? std::vector(call->inputs.size(), true)
                                                           : add_regions(call->op, task);
      for (size_t i = 0; i < reads.size(); ++i) {
        if (reads[i]) on_host[task.slots[i]] = true;
      }
    }
    return on_host;
  }

  // Tells which of the step's inputs the host reads.
  std::vector<bool> add_regions(const Op& op, const Schedule::Task& task) {
    std::vector<bool> reads(has_condition(op) ? 1 : 0, true);
    const auto* loop = op.as<Loop>();
    for (const Schedule& region : task.regions) {
      std::vector<bool>& on_host = add(region);
      if (loop != nullptr) link_iterations(*loop, region, on_host);
      const std::vector<int>& parameters = region.parameter_slots;
      for (size_t i = loop != nullptr ? 1 : 0; i < parameters.size(); ++i) {
        reads.push_back(on_host[parameters[i]]);
        // Any other carried value lies somewhere else in each iteration.
        if (loop == nullptr || i > loop->first_growing()) alias(region, parameters[i], i);
      }
    }
    return reads;
  }

  static void link_iterations(const Loop& loop, const Schedule& body, std::vector<bool>& on_host) {
    if (body.result_slots.empty()) return;
    if (loop.has_condition) on_host[body.result_slots[0]] = true;
    for (size_t i = 0; i < loop.carried.size(); ++i) {
      if (on_host[body.parameter_slots[1 + i]])
        on_host[body.result_slots[loop.first_carried() + i]] = true;
    }
  }

  void alias(const Schedule& schedule, int slot, size_t parameter,
             std::optional<size_t> result = std::nullopt) {
    if (const std::optional<int> twin = twin_of(schedule, slot))
      all_[&schedule].aliases.push_back({*twin, parameter, result});
  }

  Residencies all_;
};

}  // namespace

Residencies find_residencies(const Schedule& schedule, std::span<const Cache> caches) {
  return Analysis().run(schedule, caches);
}

bool has_condition(const Op& control) {
  const auto* loop = control.as<Loop>();
  return loop == nullptr || loop->has_condition;
}

}  // namespace kiln::gpu
