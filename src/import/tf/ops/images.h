#pragma once

#include "compose/expr.h"
#include "import/tf/node.h"

// What the operators on images share.
namespace kiln::tf {

Expr images_input(const Node& node, Builder& b);  // the first, which must have 4 axes
Shape height_and_width(Builder& b, std::string_view name, Value size);

}  // namespace kiln::tf
