#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln {

namespace gpu {
class Stream;
class Streams;
}  // namespace gpu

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

// An input that a plan can turn into a result where it lies, by adding to it or writing over a
// part.
struct Cache {
  size_t input;
  size_t result;
  bool overwrites;  // so that a failed run leaves it spoilt

  // One that grows may lie in a tensor that has room along `axis`. Those that have one `group` must
  // have as much room as each other.
  struct Growth {
    int axis;
    Dim length;  // of the result, which is known before the run
    int group;
  };
  std::optional<Growth> growth;
};

// What a caller wants of one run, beyond its results.
struct Request {
  Profile* profile = nullptr;
  // None, or one for each result: the caller's memory for it, or a tensor without any. A plan
  // writes there where that saves a copy, and then gives that tensor as the result.
  Tensors destinations;
  // None, or the room that the caches of each group have, or 0 if they are dense. Such a cache is
  // given, and comes back, with that size along its axis. To update a cache in place, make it the
  // destination of its result.
  Sizes capacities;
  // A GPU's plan puts its work here, if there is one, and leaves it to the caller to end the run.
  // Inputs and destinations may then lie on the device.
  gpu::Stream* stream = nullptr;
  // With a stream: none, or for each result whether it may stay on the device.
  std::vector<bool> stays_on_device;
};

// A graph made ready to run. It is immutable, so any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;

  // The inputs have the types of the graph's parameters, and `bindings` has a place for every
  // symbol. A result may share its elements with an input, a constant or another result.
  virtual Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const = 0;

  virtual std::span<const Cache> caches() const { return {}; }
};

}  // namespace kiln
