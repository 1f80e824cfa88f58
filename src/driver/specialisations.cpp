#include "driver/specialisations.h"

#include <algorithm>

#include "base/fork_guard.h"

namespace kiln::driver {

namespace {

struct Raised {
  explicit Raised(bool& flag) : flag(flag) { flag = true; }
  ~Raised() { flag = false; }
  bool& flag;
};

bool reads_on_device(const Guards& guards, const Tensors& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_on_device() && guards.reads_elements(i)) return true;
  }
  return false;
}

}  // namespace

size_t tensor_count(const Structures& structures) {
  size_t count = 0;
  for (const Structure& structure : structures) count += structure.count;
  return count;
}

Specialisation::~Specialisation() {
  const ForkGuard guard;  // releasing generated code takes LLVM's locks
  plan.reset();
}

std::optional<Match> Specialisations::find(const Flattened<Tensor>& inputs) {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  const Raised matching(is_matching_);
  for (Entry& entry : entries_) {
    if (entry.specialisation->input_structures != inputs.structures) continue;
    if (reads_on_device(entry.specialisation->guards, inputs.tensors)) continue;
    if (std::optional<Bindings> bindings = entry.specialisation->guards.match(inputs.tensors)) {
      entry.last_use = ++clock_;
      return Match{entry.specialisation, std::move(*bindings)};
    }
  }
  return std::nullopt;
}

void Specialisations::add(std::shared_ptr<const Specialisation> specialisation) {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  for (size_t input = 0; input < tensor_count(specialisation->input_structures); ++input) {
    if (specialisation->guards.reads_elements(input)) read_inputs_ |= bit_of(input);
  }
  if (entries_.size() == kCapacity) {
    entries_.erase(std::ranges::min_element(entries_, {}, &Entry::last_use));
  }
  entries_.push_back({std::move(specialisation), ++clock_});
}

bool Specialisations::drop_idlest() {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  const auto is_busy = [](const Entry& entry) { return entry.specialisation.use_count() > 1; };
  const auto idlest = std::ranges::min_element(
      entries_, {}, [&](const Entry& entry) { return std::pair(is_busy(entry), entry.last_use); });
  if (is_matching_ || idlest == entries_.end() || is_busy(*idlest)) return false;
  entries_.erase(idlest);
  return true;
}

}  // namespace kiln::driver
