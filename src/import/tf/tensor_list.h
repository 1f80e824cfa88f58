#pragma once

#include <optional>

#include "import/tf/item.h"
#include "ops/builder.h"

namespace kiln::tf {

// A shape in which -1 stands for an unknown size, or nullopt for an unknown rank.
using ShapeHint = std::optional<Shape>;

ShapeHint merged(ShapeHint first, const ShapeHint& second);

// One state of a TensorList or a TensorArray, held in at most two tensors. Elements that were never
// written read as zeros. The elements may differ in their first size only.
class TensorList final : public Object {
 public:
  // Each layout can hold all that the one before it can.
  enum class Layout : uint8_t {
    Blank,    // no tensor, since nothing has told the shape of an element yet
    Stacked,  // the elements along a new first axis
    Ragged,   // the elements joined along their first axis, and the i64 size of each on that axis
  };

  struct Form {
    Layout layout = Layout::Blank;
    ShapeHint element;
  };

  // How a list came from one whose only tensor was `before`.
  struct Write {
    Value before;
    Value index;
    Value element;
  };

  // If it `grows`, a write past the end makes it longer.
  TensorList(DType dtype, Dim length, ShapeHint element, bool grows = false)
      : dtype_(dtype), length_(std::move(length)), hint_(std::move(element)), grows_(grows) {}

  std::string describe() const override;
  Item item() const { return Item(std::make_shared<TensorList>(*this)); }

  Dim length() const;
  Layout layout() const { return static_cast<Layout>(tensors_.size()); }
  bool grows() const { return grows_; }
  ShapeHint element_shape() const;
  const Values& tensors() const { return tensors_; }
  const std::optional<Write>& last_write() const { return last_write_; }

  TensorList holding(Values tensors) const;
  TensorList hinted(const ShapeHint& element) const;
  TensorList growing(bool grows) const;
  TensorList in_form(Builder& b, const Form& form) const;  // or in a later layout

  Value read(Builder& b, Value index) const;
  Value gather(Builder& b, Value indices) const;
  Value stack(Builder& b) const;
  Values concat(Builder& b) const;  // the tensors of the ragged layout

  TensorList write(Builder& b, Value index, Value element) const;
  TensorList scatter(Builder& b, Value indices, Value elements) const;
  TensorList split(Builder& b, Value rows, Value lengths) const;
  TensorList resize(Builder& b, const Dim& length) const;

 private:
  TensorList zeroed(Builder& b, const ShapeHint& element) const;
  TensorList ready_for(Builder& b, const Shape& element) const;
  void check_type(Value element) const;

  DType dtype_;
  Dim length_;  // while it is blank
  ShapeHint hint_;
  bool grows_;
  Values tensors_;
  std::optional<Write> last_write_;
};

}  // namespace kiln::tf
