#pragma once

#include <memory>

#include "runtime/plan.h"

namespace kiln::ref {

// Runs the graph as it is, through each op's plain evaluation: the oracle for other targets.
std::unique_ptr<Plan> compile(std::shared_ptr<const Graph> graph);

}  // namespace kiln::ref
