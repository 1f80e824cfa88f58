#include "ops/scan.h"

#include "base/error.h"
#include "ops/rules.h"
#include "ops/wide.h"

namespace kiln {
namespace {

double log_add_exp(double a, double b) {
  const double gap = a == b ? 0 : std::abs(a - b);  // equal infinities have none
  return std::max(a, b) + std::log1p(std::exp(-gap));
}

template <class Wide, class Step>
void scan(const Tensor& x, int axis, Tensor& result, Step step) {
  const int64_t count = x.count();
  const int64_t inner = row_major_strides(x.sizes())[axis];
  const int64_t block = inner * x.sizes()[axis];
  Scratch<Wide> scratch({block});
  Wide* values = scratch.data();
  for (int64_t start = 0; start < count; start += block) {
    load(x, start, 1, block, values);
    for (int64_t i = inner; i < block; ++i) values[i] = step(values[i - inner], values[i]);
    store(values, block, result, start);
  }
}

}  // namespace

void Scan::fields(Fields& f) const {
  f.add("reduction", name(reduction));
  f.add("axis", int64_t{axis});
  if (of_logarithms) f.add("of", std::string_view("logarithms"));
}

Types Scan::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 1);
  expect_reducible(reduction, inputs[0]);
  expect_distinct_axes(kName, {axis}, inputs[0]);
  if (of_logarithms && (reduction != Reduction::Sum || !is_float(inputs[0].dtype))) {
    fail("{} of logarithms is a sum of floats, but has a {} of {}", kName, name(reduction),
         to_string(inputs[0]));
  }
  return inputs;
}

void Scan::evaluate(Evaluation& e) const {
  Tensor& result = checked_output(*this, e);
  if (result.count() == 0) return;
  if (of_logarithms) return scan<double>(e.input(0), axis, result, log_add_exp);
  with_wide_type(result.dtype(), [&]<class Wide>(Wide) {
    scan<Wide>(e.input(0), axis, result, [&](Wide a, Wide b) { return combine(reduction, a, b); });
  });
}

}  // namespace kiln
