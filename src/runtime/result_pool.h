#pragma once

#include <memory>

#include "ir/tensor.h"

namespace kiln {

// Memory for results, which comes back when the caller drops them. Fresh pages must be cleared, and
// that costs more than most kernels take to fill them. Any thread may call it, and a result may
// outlive it.
class ResultPool {
 public:
  ResultPool();

  Tensor allocate(DType dtype, Sizes sizes);  // uninitialised
  void end_run();                             // keeps no more than a run or two will use
  bool clear();                               // and tells whether there was anything

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln
