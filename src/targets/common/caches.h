#pragma once

#include "ops/view.h"
#include "runtime/plan.h"

namespace kiln {

// The caches of a model's graph. The room that they have is a pair of new symbols for each group,
// so one plan serves dense tensors and those of a session.
class Caches {
 public:
  Caches() = default;
  explicit Caches(const Graph& graph);

  const std::vector<Cache>& all() const { return caches_; }

  // Where the input and the result of a cache lie, within buffers that have their room.
  View input_view(const Cache& cache, const Type& type) const;
  View result_view(const Cache& cache, const Type& type) const;

  void bind(const Sizes& capacities, Bindings& bindings) const;  // as a Request gives them

 private:
  struct Group {
    Dim input_length;
    Dim result_length;
    Dim input_capacity;
    Dim result_capacity;
  };

  Cache::Growth growth_of(const Node& node, int axis);

  std::vector<Cache> caches_;
  std::vector<Group> groups_;
  int next_symbol_ = 0;
};

}  // namespace kiln
