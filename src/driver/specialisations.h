#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "import/common/source.h"
#include "ops/guards.h"
#include "runtime/plan.h"

namespace kiln::driver {

// One compilation of a model, for the inputs that have its structures and of which its guards hold.
struct Specialisation {
  Structures input_structures;
  Structures output_structures;
  Guards guards;
  std::unique_ptr<Plan> plan;

  ~Specialisation();
};

size_t tensor_count(const Structures& structures);

struct Match {
  std::shared_ptr<const Specialisation> specialisation;  // a run keeps it alive through eviction
  Bindings bindings;
};

// The specialisations that were used last. Any thread may call it.
class Specialisations {
 public:
  static constexpr size_t kCapacity = 16;

  // Whether one may read this tensor of the inputs. It then fits only if that lies on the host.
  bool may_read(size_t input) const { return (read_inputs_ & bit_of(input)) != 0; }
  std::optional<Match> find(const Flattened<Tensor>& inputs);
  void add(std::shared_ptr<const Specialisation> specialisation);
  // Drops the one that was used longest ago of those that no run is using, if there is one.
  bool drop_idlest();

 private:
  struct Entry {
    std::shared_ptr<const Specialisation> specialisation;
    uint64_t last_use;
  };

  static uint64_t bit_of(size_t input) { return uint64_t{1} << std::min<size_t>(input, 63); }

  std::atomic<uint64_t> read_inputs_ = 0;
  // Matching allocates, which may call drop_idlest() on the same thread. That does nothing then.
  std::recursive_mutex mutex_;
  bool is_matching_ = false;
  // Oldest first, so that where several fit an input, the choice does not depend on the last run.
  std::vector<Entry> entries_;
  uint64_t clock_ = 0;
};

}  // namespace kiln::driver
