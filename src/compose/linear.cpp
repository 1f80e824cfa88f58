#include "compose/linear.h"

#include "base/error.h"
#include "compose/shapes.h"

namespace kiln {

Value matrix_product(Builder& b, Value left, Value right) {
  if (left.rank() == 0 || right.rank() == 0) fail("a matrix product cannot take a scalar");
  const bool is_row = left.rank() == 1;
  const bool is_column = right.rank() == 1;
  const Value product = b.matmul(is_row ? unsqueeze(b, left, {0}) : left,
                                 is_column ? unsqueeze(b, right, {1}) : right);
  Axes added;
  if (is_row) added.push_back(product.rank() - 2);
  if (is_column) added.push_back(product.rank() - 1);
  return squeeze(b, product, added);
}

Value transpose_matrices(Builder& b, Value x) {
  Axes order = all_axes(x.rank());
  std::swap(order[x.rank() - 2], order.back());
  return b.transpose(x, order);
}

}  // namespace kiln
