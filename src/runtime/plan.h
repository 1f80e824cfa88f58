#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln {

namespace gpu {
class Interop;
}

// What one step of a plan cost, summed over the runs that were profiled.
struct StepProfile {
  std::string kernel;  // what it computes, and how: "conv 3x3/2 + add, sigmoid, mul"
  Origin origin;
  bool is_fallback = false;  // ran through the plain evaluation
  double seconds = 0;
  double flops = 0;
  std::string layer;  // the name under which it is tuned, if it can be

  std::vector<std::string> source_names() const {
    std::vector<std::string> names;
    names.reserve(origin.size());
    for (const auto& node : origin) names.push_back(node->name.empty() ? node->kind : node->name);
    return names;
  }
};

// Empty before the first run, which gives it an entry for each step.
using Profile = std::vector<StepProfile>;

// What a caller wants of one run, beyond its results.
struct Request {
  Profile* profile = nullptr;
  // None, or one for each result: the caller's memory for it, or a tensor without any. A plan
  // writes there where that saves a copy, and then gives that tensor as the result.
  Tensors destinations;
  // If there is one, all inputs lie in its device's memory, and so must all results. Only a plan
  // for that device is asked for this.
  gpu::Interop* interop = nullptr;
};

// A graph made ready to run. It is immutable, so any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;

  // The inputs have the types of the graph's parameters, and `bindings` has a place for every
  // symbol. A result may share its elements with an input, a constant or another result.
  virtual Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const = 0;
};

}  // namespace kiln
