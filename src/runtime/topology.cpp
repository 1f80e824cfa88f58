#include "runtime/topology.h"

#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

namespace kiln {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// Only cores are read, which saves most of the time. Those outside the cgroup's set are kept, since
// that can change. Left to itself, hwloc would move this thread to each processor in turn.
constexpr unsigned long kFlags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                 HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
                                 HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                                 HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;

// Some sandboxes hide it, and hwloc would say so on stderr.
bool has_topology_in_sysfs() { return access("/sys/devices/system/cpu/cpu0/topology", X_OK) == 0; }

Topology load_topology() {
  hwloc_topology_t raw = nullptr;
  const bool is_made = has_topology_in_sysfs() && hwloc_topology_init(&raw) == 0;
  Topology topology(is_made ? raw : nullptr, hwloc_topology_destroy);
  if (!topology) return topology;
  hwloc_topology_set_all_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  if (hwloc_topology_set_flags(raw, kFlags) != 0 || hwloc_topology_load(raw) != 0) topology.reset();
  return topology;
}

Processors processors_in(hwloc_const_cpuset_t set) {
  Processors processors;
  for (int i = hwloc_bitmap_first(set); i >= 0; i = hwloc_bitmap_next(set, i)) {
    processors.push_back(i);
  }
  return processors;
}

}  // namespace

Processors allowed_processors() {
  std::array<cpu_set_t, 8> mask{};  // room for as many processors as Linux supports
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return {0};
  const int count = CPU_COUNT_S(sizeof(mask), mask.data());
  Processors processors;
  for (int i = 0; std::ssize(processors) < count; ++i) {
    if (CPU_ISSET_S(i, sizeof(mask), mask.data())) processors.push_back(i);
  }
  return processors;
}

std::vector<Processors> read_cores() {
  const Topology topology = load_topology();
  if (!topology) return {};
  std::vector<Processors> cores;
  hwloc_obj_t core = nullptr;
  while ((core = hwloc_get_next_obj_by_type(topology.get(), HWLOC_OBJ_CORE, core)) != nullptr) {
    cores.push_back(processors_in(core->cpuset));
  }
  return cores;
}

int count_cores(const Processors& processors, const std::vector<Processors>& cores) {
  const auto is_given = [&](int one) { return std::ranges::binary_search(processors, one); };
  int64_t count = std::ssize(processors);
  for (const Processors& core : cores) {
    count -= std::max<int64_t>(std::ranges::count_if(core, is_given) - 1, 0);
  }
  return static_cast<int>(count);
}

}  // namespace kiln
