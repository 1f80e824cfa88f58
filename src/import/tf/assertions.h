#pragma once

#include <functional>

#include "import/tf/proto.h"

namespace kiln::tf {

// Keeps assertions from making a model unsupported. One whose condition needs what graphkiln cannot
// compute becomes a NoOp, and the string operators that build a message become constants.
//
// In the main graph, `given` have values, and the nodes that are `absent` cannot have any.
void prepare_assertions(proto::Model& model, const proto::Endpoints& given,
                        const std::function<bool(int node)>& absent);

}  // namespace kiln::tf
