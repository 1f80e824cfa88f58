#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "ir/tensor.h"
#include "runtime/parallel_for.h"

namespace kiln {

// The weights of one model in memory: one copy of each identity (see ir/deferred.h), for as long as
// a plan uses it. It serves one compilation at a time.
class WeightStore {
 public:
  // Replaces each constant by its copy. Those that are new have no elements until the jobs have
  // run, and must be dropped if one fails. They lie back to back, in the order given, so that they
  // share huge pages and one layer's prefetch runs on into the next.
  [[nodiscard]] Jobs place(const std::vector<Tensor*>& constants);

  bool holds(const std::string& identity) const;

 private:
  std::unordered_map<std::string, std::weak_ptr<const Tensor>> copies_;
};

}  // namespace kiln
