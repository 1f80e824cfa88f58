#pragma once

#include <memory>

#include "runtime/target.h"

namespace kiln::ref {

// Runs the graph as it is, through each op's plain evaluation: the oracle for other targets.
std::unique_ptr<Plan> compile(std::shared_ptr<const Graph> graph);

std::unique_ptr<Target> make_target(int threads);  // which only read the weights

}  // namespace kiln::ref
