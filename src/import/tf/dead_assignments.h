#pragma once

#include "import/tf/proto.h"

namespace kiln::tf {

// Makes NoOps of the assignments, if no output and no assertion depends on their variables in this
// run or a later one. Keras 3 steps the seed of an RNN's dropout in that way, even in inference.
//
// In the main graph, `wanted` are the outputs, and `given` have values.
void drop_dead_assignments(proto::Model& model, const proto::Endpoints& wanted,
                           const proto::Endpoints& given);

}  // namespace kiln::tf
