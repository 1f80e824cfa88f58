#pragma once

#include <functional>

#include "import/common/variants.h"
#include "import/tf/tensor_list.h"

// The branches and loops of compose/control.h, for items. Both generations of TensorFlow's control
// flow come down to these.
namespace kiln::tf {

using ItemBranch = std::function<Items(Builder&, int branch)>;

// Branch 1 if the predicate is true, and otherwise branch 0.
Items branch_on(Builder& b, Value predicate, Freedom freedom, const ItemBranch& build);
// The branch that `index` names. One that is out of range names the last.
Items branch_among(Builder& b, Value index, int count, Freedom freedom, const ItemBranch& build);

using LoopTest = std::function<Value(Builder&, const Items&)>;
using LoopStep = std::function<Items(Builder&, const Items&)>;

Items while_loop(Builder& b, Items start, const LoopTest& test, const LoopStep& step);

// A tensor, those of a list or of complex numbers, or none for any other item.
Values tensors_of(const Item& item);
// `item` with those replaced by the next ones at `tensors`, which moves past them.
Item refilled(const Item& item, Values::const_iterator& tensors);

// The form of a list, as it is seen from where the sizes that are `inner` have no meaning.
TensorList::Form form_of(const TensorList& list, const std::function<bool(const Dim&)>& inner);

// Whether two items that hold no tensors stand for the same.
bool same_object(const Item& a, const Item& b);

}  // namespace kiln::tf
