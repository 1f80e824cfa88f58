#include "import/tf/item.h"

#include "base/error.h"

namespace kiln::tf {

Value Item::tensor() const {
  if (is_variant()) throw NeedsFixedRank{};
  if (!is_tensor()) fail("expected a tensor of numbers, but got {}", describe());
  return tensor_.cases[0];
}

std::string Item::describe() const {
  if (is_tensor()) return "a tensor " + to_string(tensor().type());
  if (is_variant()) return "a tensor whose rank depends on data";
  return object_ != nullptr ? object_->describe() : "nothing";
}

}  // namespace kiln::tf
