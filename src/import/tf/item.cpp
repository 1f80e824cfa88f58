#include "import/tf/item.h"

#include "base/error.h"

namespace kiln::tf {

Value Item::tensor() const {
  if (!is_tensor()) fail("expected a tensor of numbers, but got {}", describe());
  return tensor_;
}

std::string Item::describe() const {
  if (is_tensor()) return "a tensor " + to_string(tensor_.type());
  return object_ != nullptr ? object_->describe() : "nothing";
}

}  // namespace kiln::tf
