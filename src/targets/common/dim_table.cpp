#include "targets/common/dim_table.h"

namespace kiln {

int DimTable::add(const Dim& dim) {
  const int next = static_cast<int>(dims_.size());
  int& number = dim.is_constant() ? constants_.try_emplace(dim.constant(), next).first->second
                                  : spellings_.try_emplace(to_string(dim), next).first->second;
  // A name from the model may look like an expression.
  if (number != next && dims_[number] != dim) number = next;
  if (number == next) dims_.push_back(dim);
  return number;
}

}  // namespace kiln
