#include "driver/specialisations.h"

#include <algorithm>

#include "driver/fork_guard.h"

namespace kiln::driver {

Specialisation::~Specialisation() {
  const ForkGuard guard;  // releasing generated code takes LLVM's locks
  plan.reset();
}

std::optional<Match> Specialisations::find(const Flat<Tensor>& inputs) {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.specialisation->input_forms != inputs.forms) continue;
    if (std::optional<Bindings> bindings = entry.specialisation->facts.match(inputs.tensors)) {
      entry.last_use = ++clock_;
      return Match{entry.specialisation, std::move(*bindings)};
    }
  }
  return std::nullopt;
}

void Specialisations::add(std::shared_ptr<const Specialisation> specialisation) {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  if (entries_.size() == kCapacity) {
    entries_.erase(std::ranges::min_element(entries_, {}, &Entry::last_use));
  }
  entries_.push_back({std::move(specialisation), ++clock_});
}

}  // namespace kiln::driver
