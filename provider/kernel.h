#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "graphkiln/model.h"
#include "provider/ort.h"

namespace kiln::provider {

// A compiled partition. Any number of threads may run it at once.
class Kernel : public OrtNodeComputeInfo {
 public:
  // `fused` is the node that takes the place of `graph`.
  Kernel(Ort::ConstGraph graph, Ort::ConstNode fused, bool is_in_subgraph,
         const graphkiln::Options& options);

 private:
  using Shapes = std::vector<std::vector<int64_t>>;
  struct RunShapes {
    Shapes inputs;
    Shapes outputs;
    std::vector<graphkiln::DType> dtypes;  // of the outputs
  };

  void run(Ort::KernelContext context);
  std::shared_ptr<const RunShapes> last_run() const;
  void remember(RunShapes shapes);

  graphkiln::Model model_;
  // For each output, whether inputs of the same shapes always give it the same one.
  std::vector<bool> is_predictable_;
  mutable std::mutex mutex_;
  std::shared_ptr<const RunShapes> last_run_;
};

}  // namespace kiln::provider
