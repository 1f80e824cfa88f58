#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "driver/model.h"

// Finds the first rewrite or kernel with which a model's results depart from those of `ref`.
namespace kiln::driver {

struct Suspects {
  std::function<std::unique_ptr<Graph>()> import;  // gives the same graph each time
  std::function<void(Graph&)> rewrite;             // up to and including the grouping
  std::function<std::unique_ptr<Plan>(std::unique_ptr<Graph>)> compile;
};

using Run = std::function<Tensors(const Plan&)>;
using Agree = std::function<bool(const Tensors& results, const Tensors& wanted)>;

// The culprit and its source nodes, in words, or nothing if the results agree.
std::optional<std::string> bisect(const Suspects& suspects, const Run& run, const Agree& agree);
std::optional<std::string> bisect(const Model& model, const Flattened<Tensor>& inputs,
                                  const Agree& agree);

}  // namespace kiln::driver
