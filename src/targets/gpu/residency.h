#pragma once

#include <unordered_map>

#include "targets/common/schedule.h"

namespace kiln::gpu {

// Where the tensors of one schedule should lie. It decides only what is copied: a frame takes any
// tensor from either side.
struct Residency {
  // A temporary that need not lie in the arena, since kernels can use a parameter's tensor instead.
  struct Alias {
    int slot;
    size_t parameter;
    std::optional<size_t> result;  // of a cache, which holds only while it is updated in place
  };

  std::vector<bool> is_read_on_host;  // by slot
  std::vector<Alias> aliases;
};

using Residencies = std::unordered_map<const Schedule*, Residency>;

// Those of a model's schedule, whose transfers have been added, and of all of its regions.
Residencies find_residencies(const Schedule& schedule, std::span<const Cache> caches);

// Whether a step that runs regions reads its first input, as their condition.
bool has_condition(const Op& control);

}  // namespace kiln::gpu
