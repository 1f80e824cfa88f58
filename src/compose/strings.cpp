#include "compose/strings.h"

#include <algorithm>

#include "base/error.h"
#include "compose/indexing.h"
#include "compose/shapes.h"
#include "ops/constant.h"
#include "ops/lookup.h"
#include "ops/strings.h"

namespace kiln {
namespace {

Strings joined(Builder& b, const Values& operands) {
  const Values results = b.add_multi(JoinStrings{new_pool_size(b)}, operands);
  return {results[0], results[1]};
}

Values broadcast_operands(Builder& b, const Strings& x, const Strings& y) {
  const Value first = expand(b, x.spans, y.spans.shape());
  return {first, x.pool, b.broadcast(y.spans, first.shape()), y.pool};
}

Values with_index(Builder& b, Values operands, const Tensors& index) {
  for (const Tensor& tensor : index) operands.push_back(b.constant(tensor));
  return operands;
}

}  // namespace

StringTensor string_list(const std::vector<std::string>& strings) {
  return pack_strings({std::ssize(strings)},
                      std::vector<std::string_view>(strings.begin(), strings.end()));
}

Strings constant_strings(Builder& b, const StringTensor& strings) {
  return {b.constant(strings.spans), b.constant(strings.pool)};
}

Strings take(Builder& b, const Strings& list, Value indices) {
  return list.with_spans(take(b, list.spans, indices, 0));
}

// Each part first drops the bytes that it does not use. Pools would otherwise double wherever two
// that hold the same bytes meet.
std::vector<Strings> in_one_pool(Builder& b, std::vector<Strings> parts) {
  if (std::ranges::all_of(parts, [&](const Strings& x) { return x.pool == parts[0].pool; }))
    return parts;
  Values pools;
  Dim size = 0;
  for (Strings& part : parts) {
    const Tensor* spans = constant_of(part.spans);
    const Tensor* pool = constant_of(part.pool);
    part =
        spans != nullptr && pool != nullptr
            ? constant_strings(b, pack_strings(spans->sizes(), StringReader(*spans, *pool).all()))
            : joined(b, {part.spans, part.pool});
    if (!pools.empty()) part.spans = Expr(b, part.spans) + size;
    pools.push_back(part.pool);
    size = size + part.pool.dim(0);
  }
  b.require(at_most(size, kMaxPoolBytes), "a tensor's strings may have at most {} bytes",
            {kMaxPoolBytes});
  const Value pool = b.concat(pools, 0);
  for (Strings& part : parts) part.pool = pool;
  return parts;
}

Dim new_pool_size(Builder& b) { return b.new_symbol("bytes", 0, kMaxPoolBytes); }

Strings concatenated(Builder& b, const Strings& x, const Strings& y) {
  return joined(b, broadcast_operands(b, x, y));
}

Value equal_strings(Builder& b, const Strings& x, const Strings& y) {
  return b.add(EqualStrings{}, broadcast_operands(b, x, y));
}

Value find_strings(Builder& b, const Strings& x, const StringTensor& keys) {
  return b.add(FindStrings{}, with_index(b, {x.spans, x.pool}, FindStrings::index(keys)));
}

Value find_rows(Builder& b, Value x, const Tensor& keys) {
  if (is_float(x.dtype()) != is_float(keys.dtype()))
    fail("the keys are {}, but the input is {}", name(keys.dtype()), name(x.dtype()));
  return b.add(FindRows{}, with_index(b, {x}, FindRows::index(keys)));
}

}  // namespace kiln
