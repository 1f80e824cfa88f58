#pragma once

#include <span>

#include "graphkiln/model.h"
#include "provider/ort.h"

namespace kiln::provider {

// The execution provider of one session.
class Provider : public OrtEp {
 public:
  // Unless it `claims_subgraphs`, at most one graph of the model has partitions.
  Provider(graphkiln::Options options, bool claims_subgraphs, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  void compile(const OrtGraph** graphs, const OrtNode** fused,
               std::span<OrtNodeComputeInfo*> kernels);

  graphkiln::Options options_;
  bool claims_subgraphs_;
  Ort::Logger logger_;
  // Of the graph last claimed from, which is compiled next. A partition's view of it does not tell.
  bool is_in_subgraph_ = false;
  bool has_compiled_ = false;
};

}  // namespace kiln::provider
