#include "import/onnx/item.h"

#include "base/error.h"

namespace kiln::onnx {

Item::Item(Value tensor) {
  if (tensor) *this = {Kind::Tensor, {tensor}};
}

Value Item::tensor() const {
  if (!is_tensor()) fail("expected a tensor, but got {}", describe(*this));
  return values_[0];
}

const Values& Item::elements() const {
  if (!is_sequence()) fail("expected a sequence, but got {}", describe(*this));
  return values_;
}

std::string describe(const Item& item) {
  const size_t count = item.values().size();
  switch (item.kind()) {
    case Item::Kind::Tensor: return "a tensor " + to_string(item.tensor().type());
    case Item::Kind::Sequence:
      return format("a sequence of {} tensor{}", count, count == 1 ? "" : "s");
    case Item::Kind::None: return "an absent optional";
    default: return "nothing";
  }
}

}  // namespace kiln::onnx
