#include "driver/int8/trial.h"

#include "driver/fork_guard.h"
#include "passes/rewrite.h"

namespace kiln::driver {

Trial::Results Trial::run(const Flat<Tensor>& inputs) {
  std::optional<Match> match = specialisations_.find(inputs);
  if (!match) match = specialise(inputs);
  const Specialisation& chosen = *match->specialisation;
  return {chosen.plan->run(inputs.tensors, match->bindings, {}), names_.at(&chosen)};
}

Match Trial::specialise(const Flat<Tensor>& inputs) {
  const ForkGuard guard;
  const auto made = std::make_shared<Specialisation>();
  auto [imported, bindings] = import_for(source_, inputs_, inputs, made->facts);
  names_[made.get()] = edit_(*imported.graph);
  remove_dead_nodes(*imported.graph);
  made->input_forms = inputs.forms;
  made->plan = make_plan(std::move(imported.graph), options_);
  specialisations_.add(made);
  return {made, std::move(bindings)};
}

}  // namespace kiln::driver
