#include "ops/reduce.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "ops/rules.h"
#include "ops/walk.h"
#include "ops/wide.h"

namespace kiln {

std::string_view name(Reduction reduction) {
  constexpr std::array<std::string_view, 4> kNames = {"sum", "product", "min", "max"};
  return kNames.at(static_cast<size_t>(reduction));
}

Tensor identity_of(Reduction reduction, DType dtype) {
  // An infinity saturates to the extreme of an integer type.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  double value = 0;
  if (reduction == Reduction::Product) value = 1;
  if (reduction == Reduction::Min) value = kInfinity;
  if (reduction == Reduction::Max && dtype != DType::Bool) value = -kInfinity;
  Tensor identity(dtype, {});
  store(&value, 1, identity, 0);
  return identity;
}

void expect_reducible(Reduction reduction, const Type& x) {
  expect_arithmetic(name(reduction), x);
  if (reduction == Reduction::Sum || reduction == Reduction::Product) {
    expect_number(name(reduction), x);
  }
}

void Reduce::fields(Fields& f) const {
  f.add("reduction", name(reduction));
  f.add("axes", axes);
}

Types Reduce::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  Type result = inputs[0];
  expect_reducible(reduction, result);
  expect_distinct_axes(kName, axes, result);
  if (!std::is_sorted(axes.begin(), axes.end())) {
    fail("{}: the axes {} must be in rising order", kName, to_string(axes));
  }
  for (const int axis : axes) result.shape[axis] = 1;
  return {result};
}

void Reduce::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  const Tensor& x = e.input(0);
  with_wide_type(x.dtype(), [&]<class Wide>(Wide) {
    Scratch<Wide> totals(result.sizes());
    load(identity_of(reduction, x.dtype()), 0, 0, result.count(), totals.data());
    std::array<Wide, kChunk> values;
    for (Walk walk(x.sizes(), {dense(x.sizes()), broadcasting(result.sizes())}, kChunk);
         !walk.done(); walk.next()) {
      load(x, walk.offset(0), walk.stride(0), walk.length(), values.data());
      for (int64_t i = 0; i < walk.length(); ++i) {
        Wide& total = totals.data()[walk.offset(1) + i * walk.stride(1)];
        total = combine(reduction, total, values[i]);
      }
    }
    store(totals.data(), result.count(), result, 0);
  });
}

}  // namespace kiln
