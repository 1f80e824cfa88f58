#include "import/tf/flow.h"

#include <algorithm>

#include "base/error.h"
#include "compose/control.h"
#include "compose/expr.h"
#include "compose/shapes.h"
#include "import/common/items.h"
#include "import/tf/complex.h"

namespace kiln::tf {
namespace {

bool are_alike(const Item& a, const Item& b) {
  const size_t count = tensors_of(a).size();
  return count == tensors_of(b).size() && (count > 0 || same_object(a, b));
}

Item holding(const Item& item, const Values& tensors) {
  auto first = tensors.begin();
  return refilled(item, first);
}

// Both branches must give a list in one layout, which only building them shows.
class Conditional {
 public:
  explicit Conditional(const ItemBranch& build) : build_(build) {}

  Items add_to(Builder& b, Value predicate, Freedom freedom) {
    while (true) {
      built_.clear();
      try {
        const Variants tensors = variant_conditional(
            b, predicate,
            [&](Builder& inner, bool is_true) { return branch(inner, is_true ? 1 : 0); },
            merging(freedom), [&](Arm&, Arm&) { return branches_are_alike(); });
        return unflatten_items(built_.back(), tensors, tensors_of, holding);
      } catch (const LayoutChanged&) {
        continue;
      }
    }
  }

 private:
  struct LayoutChanged : std::exception {};

  Variants branch(Builder& b, int which) {
    Items items = build_(b, which);
    forms_.resize(std::max(forms_.size(), items.size()));
    bool has_changed = false;
    for (size_t i = 0; i < items.size(); ++i) {
      if (const auto* given = items[i].as<TensorList>()) {
        const TensorList list = given->in_form(b, forms_[i]);
        if (list.layout() > forms_[i].layout) {
          forms_[i] = form_of(list, [&](const Dim& size) { return b.binds_part_of(size); });
          has_changed = true;
        }
        items[i] = list.item();
      }
    }
    if (has_changed && !built_.empty()) throw LayoutChanged();
    return flatten_items(built_.emplace_back(std::move(items)), tensors_of);
  }

  bool branches_are_alike() const {
    return are_items_alike(built_.front(), built_.back(), are_alike);
  }

  const ItemBranch& build_;
  std::vector<TensorList::Form> forms_;
  std::vector<Items> built_;
};

// Halving keeps the nest shallow.
Items branch_between(Builder& b, Value index, int first, int last, Freedom freedom,
                     const ItemBranch& build) {
  if (first == last) return build(b, first);
  const int middle = (first + last) / 2;
  return branch_on(b, Expr(b, index) <= middle, freedom, [&](Builder& inner, int is_low) {
    return is_low != 0 ? branch_between(inner, index, first, middle, freedom, build)
                       : branch_between(inner, index, middle + 1, last, freedom, build);
  });
}

}  // namespace

Items branch_on(Builder& b, Value predicate, Freedom freedom, const ItemBranch& build) {
  return Conditional(build).add_to(b, predicate, freedom);
}

Items branch_among(Builder& b, Value index, int count, Freedom freedom, const ItemBranch& build) {
  if (count == 0) fail("there are no branches");
  const Expr given(b, as_scalar(b, index));
  return branch_between(b, select(given < 0, count - 1, given), 0, count - 1, freedom, build);
}

Values tensors_of(const Item& item) {
  if (is_numbers(item)) return {item.tensor()};
  if (const auto* z = item.as<Complex>()) return z->parts();
  const auto* list = item.as<TensorList>();
  return list != nullptr ? list->tensors() : Values();
}

Item refilled(const Item& item, Values::const_iterator& tensors) {
  if (item.is_tensor()) return *tensors++;
  if (item.as<Complex>() != nullptr) {
    const Value real = *tensors++;
    return Item(std::make_shared<Complex>(real, *tensors++));
  }
  const auto* list = item.as<TensorList>();
  if (list == nullptr) return item;
  const auto begin = std::exchange(tensors, tensors + std::ssize(list->tensors()));
  return list->holding({begin, tensors}).item();
}

TensorList::Form form_of(const TensorList& list, const std::function<bool(const Dim&)>& inner) {
  TensorList::Form form{list.layout(), list.element_shape()};
  if (form.element) std::replace_if(form.element->begin(), form.element->end(), inner, Dim(-1));
  return form;
}

bool same_object(const Item& a, const Item& b) {
  const auto* first = a.as<TensorList>();
  const auto* second = b.as<TensorList>();
  if (first != nullptr && second != nullptr) return first->length() == second->length();
  return a.as<Object>() == b.as<Object>();
}

}  // namespace kiln::tf
