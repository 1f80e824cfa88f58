#include "driver/int8/trial.h"

#include "base/fork_guard.h"
#include "base/stop.h"
#include "passes/rewrite.h"
#include "targets/gpu/kernel_limits.h"

namespace kiln::driver {
namespace {

// A compilation can be stopped between these. A guard is not held while the caller is asked.
template <class Work>
auto stage(Work work) {
  check_stop();
  const ForkGuard guard;
  return work();
}

}  // namespace

Trial::Results Trial::run(const Flattened<Tensor>& inputs) {
  std::optional<Match> match = specialisations_.find(inputs);
  if (!match) match = gpu::until_kernels_fit([&] { return specialise(inputs); });
  random_streams_.rewind();  // so that trials agree on a sample, whichever others they have run
  const Specialisation& chosen = *match->specialisation;
  return {chosen.plan->run(inputs.tensors, match->bindings, {}), names_.at(&chosen),
          chosen.output_structures};
}

Match Trial::specialise(const Flattened<Tensor>& inputs) {
  const auto made = std::make_shared<Specialisation>();
  auto [imported, bindings] =
      stage([&] { return import_for(source_, inputs_, inputs, made->guards, random_streams_); });
  names_[made.get()] = stage([&] { return edit_(*imported.graph); });
  remove_dead_nodes(*imported.graph);
  made->input_structures = inputs.structures;
  made->output_structures = std::move(imported.output_structures);
  made->plan = stage([&] { return make_plan(std::move(imported.graph), options_, *target_); });
  specialisations_.add(made);
  return {made, std::move(bindings)};
}

}  // namespace kiln::driver
