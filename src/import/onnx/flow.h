#pragma once

#include <functional>

#include "import/common/variants.h"
#include "import/onnx/item.h"

// The branches and loops of compose/, for items.
namespace kiln::onnx {

// Whether a sequence's length, or a position in it, is left to each run. Ask only where the answer
// matters, since after a yes an import that fails is tried again.
bool leaves_length_open(Freedom freedom);

using ItemBranch = std::function<Items(Builder&, bool is_true)>;
Items branch_on(Builder& b, Value condition, Freedom freedom, const ItemBranch& build);

// A LoopState that carries tensors and sequences.
struct ItemState {
  Value condition;
  Items carried;
  Values slices;
};

using ItemBody = std::function<ItemState(Builder&, Value iteration, const Items& carried)>;
Items repeat(Builder& b, const std::optional<Dim>& count, const ItemState& start,
             const ItemBody& body);

}  // namespace kiln::onnx
