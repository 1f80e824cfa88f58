#include "import/tf/complex.h"

#include "compose/shapes.h"

namespace kiln::tf {

ComplexExpr complex_input(const Node& node, Builder& b, size_t index) {
  const auto* z = node.item(index).as<Complex>();
  if (z == nullptr) fail("input {} must be complex, but is {}", index, node.item(index).describe());
  return {{b, z->parts()[0]}, {b, z->parts()[1]}};
}

Value to_pairs(const ComplexExpr& z) {
  Builder& b = z.re.builder();
  const int last = z.re.rank();
  return b.concat({unsqueeze(b, z.re, {last}), unsqueeze(b, z.im, {last})}, last);
}

ComplexExpr from_pairs(Builder& b, Value pairs) {
  const int last = resolve_axis(-1, pairs.rank());
  const auto part = [&](int i) { return Expr(b, squeeze(b, b.slice(pairs, last, i, 1), {last})); };
  return {part(0), part(1)};
}

}  // namespace kiln::tf
