#pragma once

#include <memory>

#include "graphkiln/model.h"

namespace graphkiln {

// Runs of a model in which some outputs, its state, become inputs of the next run. It is a handle:
// copies share it. It serves one thread at a time, and keeps its model alive.
class GRAPHKILN_API Session {
 public:
  // Takes the inputs that are no state. One that is replaces the state, and the first run must give
  // them all. Gives the outputs that are no state, in their order.
  //
  // After a failed run the state is as it was, or else the next run says what to give again.
  Values run(const Values& inputs, const RunOptions& options = {});

  Values state() const;  // copies on the host, by input name; none before the first run
  void reset();          // frees the state

 private:
  friend class Model;
  struct Impl;

  explicit Session(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace graphkiln
