#pragma once

#include "runtime/arena.h"
#include "runtime/plan.h"
#include "targets/common/program.h"

namespace kiln {

// All that can be worked out about running a program before its sizes are known. Each buffer has a
// number, its slot; slot 0 stands for no buffer, at address 0.
struct Schedule {
  struct Task {
    const Step* step;
    size_t profile_entry;
    // Of a kernel's arguments, of a host call's inputs and then outputs, or of a transfer's side on
    // the device and then on the host.
    std::vector<int> slots;
    // Among the stage's sizes: the values of a kernel's arguments, and the costs of its launch.
    std::vector<int> arguments;
    int items, scratch_bytes, instructions;
    std::optional<std::pair<int, int>> carried_slots;  // see Step::carries
    Types result_types;                                // of a host call
    std::vector<Schedule> regions;
    std::vector<int> last_uses;  // the slots of tensors that no later step or result needs
  };

  // A segment, with the buffers that come to life in it.
  struct Stage {
    const Segment* segment;
    std::vector<Task> tasks;
    Shape sizes;               // each once
    std::vector<int> symbols;  // on which its checks and sizes depend
    std::vector<int> results;
    std::vector<int> temporaries;
    std::vector<std::vector<int>> shapes;  // of the temporaries, among the sizes
    std::vector<Lifetime> lifetimes;       // likewise, without their bytes
  };

  const Program* program;
  std::vector<const Buffer*> buffers;  // by slot
  std::vector<int> parameter_slots;
  std::vector<int> result_slots;
  std::vector<int> tensor_slots;  // those that hold a tensor during a run
  std::vector<Stage> stages;
};

void enforce_checks(const Schedule::Stage& stage, const Bindings& bindings);

// Those of the stage's temporaries, given the values of its sizes.
std::vector<Lifetime> sized_lifetimes(const Schedule& schedule, const Schedule::Stage& stage,
                                      const Sizes& sizes);

// Whether the stage's symbols have these values, so that what was planned for them still holds.
bool has_values(const Schedule::Stage& stage, const std::optional<Sizes>& values,
                const Bindings& bindings);

// Adds an entry to `blank_profile` for each step. The program must outlive the schedule.
Schedule make_schedule(const Program& program, Profile& blank_profile);

}  // namespace kiln
