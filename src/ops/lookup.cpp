#include "ops/lookup.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "ops/rules.h"
#include "ops/strings.h"

namespace kiln {
namespace {

// Integers that are equal where the elements are.
Sizes as_keys(const Tensor& x) {
  if (!is_float(x.dtype())) return x.integers();
  Sizes keys;
  for (const double value : x.doubles())
    keys.push_back(std::isnan(value) ? -1 : value == 0 ? 0 : std::bit_cast<int64_t>(value));
  return keys;
}

std::strong_ordering compare_rows(const int64_t* a, const int64_t* b, int64_t width) {
  return std::lexicographical_compare_three_way(a, a + width, b, b + width);
}

// By length first, which mostly spares reading the bytes.
std::strong_ordering compare_strings(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() <=> b.size() : a <=> b;
}

// The positions of `count` keys in rising order, the last of equal ones first, and then `count`.
Sizes sorted_positions(int64_t count,
                       const std::function<std::strong_ordering(int64_t, int64_t)>& compare) {
  Sizes positions(count + 1);
  std::iota(positions.begin(), positions.end(), 0);
  std::sort(positions.begin(), positions.end() - 1, [&](int64_t a, int64_t b) {
    const std::strong_ordering order = compare(a, b);
    return std::is_eq(order) ? a > b : std::is_lt(order);
  });
  return positions;
}

// The rows of `keys`, an i64 tensor of `sizes`, in the order of `positions`.
Tensor reordered(const int64_t* keys, const Sizes& sizes, const Sizes& positions) {
  Tensor sorted(DType::I64, sizes);
  const int64_t width = sizes.size() > 1 ? sizes[1] : 1;
  for (int64_t i = 0; i < sizes[0]; ++i)
    std::copy_n(keys + positions[i] * width, width, sorted.mutable_data<int64_t>() + i * width);
  return sorted;
}

Tensor as_tensor(const Sizes& positions) {
  return Tensor::from_integers(DType::I64, {std::ssize(positions)}, positions);
}

void expect_index(std::string_view op, const Type& keys, int rank, const Type& positions) {
  if (keys.dtype != DType::I64 || keys.rank() != rank || positions.dtype != DType::I64)
    fail("{}: {} and {} are no index", op, to_string(keys), to_string(positions));
  expect_shape(op, positions, {keys.shape[0] + 1});
}

// Fills `result`. compare(key, i) orders a key of the index against what element i looks for.
template <class Compare>
void search(Tensor& result, const Tensor& positions, Compare compare) {
  const int64_t count = positions.count() - 1;
  const auto* position_of = positions.data<int64_t>();
  for (int64_t i = 0, total = result.count(); i < total; ++i) {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
      const int64_t middle = std::midpoint(low, high);
      if (std::is_lt(compare(middle, i))) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    const bool is_found = low < count && std::is_eq(compare(low, i));
    result.mutable_data<int64_t>()[i] = position_of[is_found ? low : count];
  }
}

}  // namespace

Tensors FindRows::index(const Tensor& keys) {
  const Sizes rows = as_keys(keys);
  const int64_t width = keys.sizes()[1];
  const Sizes positions = sorted_positions(keys.sizes()[0], [&](int64_t a, int64_t b) {
    return compare_rows(rows.data() + a * width, rows.data() + b * width, width);
  });
  return {reordered(rows.data(), keys.sizes(), positions), as_tensor(positions)};
}

Types FindRows::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 3);
  expect_index(kName, inputs[1], 2, inputs[2]);
  const Shape& shape = inputs[0].shape;
  if (shape.empty() || !may_agree(shape.back(), inputs[1].shape[1]))
    fail("{} cannot find {} in {}", kName, to_string(inputs[0]), to_string(inputs[1]));
  return {{DType::I64, Shape(shape.begin(), shape.end() - 1)}};
}

void FindRows::evaluate(Evaluation& e) const {
  const Sizes rows = as_keys(e.input(0));
  const auto* keys = e.input(1).data<int64_t>();
  const int64_t width = e.input(1).sizes()[1];
  search(checked_output(*this, e), e.input(2), [&](int64_t key, int64_t i) {
    return compare_rows(keys + key * width, rows.data() + i * width, width);
  });
}

Tensors FindStrings::index(const StringTensor& keys) {
  const StringReader strings(keys);
  const Sizes positions = sorted_positions(strings.size(), [&](int64_t a, int64_t b) {
    return compare_strings(strings[a], strings[b]);
  });
  return {reordered(keys.spans.data<int64_t>(), {strings.size()}, positions), keys.pool,
          as_tensor(positions)};
}

Types FindStrings::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 5);
  strings_shape(kName, {inputs[2], inputs[3]});
  expect_index(kName, inputs[2], 1, inputs[4]);
  return {{DType::I64, strings_shape(kName, {inputs[0], inputs[1]})}};
}

void FindStrings::evaluate(Evaluation& e) const {
  const StringReader x(e.input(0), e.input(1));
  const StringReader keys(e.input(2), e.input(3));
  search(checked_output(*this, e), e.input(4),
         [&](int64_t key, int64_t i) { return compare_strings(keys[key], x[i]); });
}

}  // namespace kiln
