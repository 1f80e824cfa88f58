#pragma once

#include <functional>

#include "runtime/plan.h"
#include "runtime/tuning.h"

// Choosing among a target's configs by timing them, and remembering the winners in a file in
// the user's cache folder. The file is disposable: without it, the cost model decides.
namespace kiln::driver {

Tuning remembered_tuning();

// Compiles a model with the given tuning, and returns the means to profile one run of it.
using Trial = std::function<std::function<Profile()>(const Tuning& tuning)>;

struct TuningSummary {
  int layers = 0;
  int improved = 0;  // those for which the cost model's choice lost
};

// Times the best configs of each layer where it stands in the model, since what is in cache there
// decides much, and remembers the winners.
TuningSummary tune(const Trial& trial);

}  // namespace kiln::driver
