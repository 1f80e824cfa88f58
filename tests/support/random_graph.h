#pragma once

#include <random>

#include "support/model.h"

namespace kiln::testing {

// Grows a graph from the operations that rewrites, fusion and layout look for. One size of its
// input may be the symbol "n".
class Grower {
 public:
  Grower(Model& model, uint32_t seed) : m_(model), generator_(seed) {}

  Values grow() {
    const std::vector<std::vector<InputSize>> shapes{
        {2, 1, "n", 3}, {2, 3, 4}, {1, 9, 5, "n"}, {"n", 18, 2, 6}, {3, "n", 20}};
    values_ = {m_.input(shapes[below(shapes.size())])};
    for (int i = 0; i < 12; ++i) values_.push_back(extend(below(4) == 0 ? any() : values_.back()));
    return below(2) == 0 ? Values{values_.back()} : Values{values_.back(), any()};
  }

 private:
  int below(size_t bound) { return static_cast<int>(generator_() % bound); }
  Value any() { return values_[below(values_.size())]; }

  Value extend(Value x) {
    const int axis = below(x.rank());
    switch (below(16)) {
      case 0:
      case 1: return transposed(x);
      case 2:
      case 3: return regrouped(x, axis);
      case 4: return m_.pointwise(below(2) == 0 ? Fn::Tanh : Fn::Neg, {x});
      case 5:
      case 6: return m_.pointwise(below(2) == 0 ? Fn::Add : Fn::Mul, {x, constant_for(x)});
      case 7: return m_.pointwise(Fn::Add, {partner(x), x});
      case 8: return m_.concat({partner(x), x}, axis);
      case 9: return part_of(x, axis);
      case 10: return m_.pointwise(Fn::Max, {x, m_.reduce(Reduction::Sum, x, {axis})});
      case 11: return widened(x, axis);
      case 12: return pooled(x);
      case 13: return m_.pointwise(Fn::Tanh, {m_.reduce(Reduction::Max, x, {axis})});
      default: return product(x);
    }
  }

  Value transposed(Value x) {
    Axes permutation = all_axes(x.rank());
    for (int i = 1; i < x.rank(); ++i) std::swap(permutation[i], permutation[below(i + 1)]);
    return m_.transpose(x, permutation);
  }

  // Joins `axis` to the one in front, or splits it.
  Value regrouped(Value x, int axis) {
    Shape shape = x.shape();
    if (axis > 0 && below(2) == 0) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else {
      const int64_t factor = floor_mod(shape[axis], 2) == 0 ? 2 : 1;
      shape[axis] = floor_div(shape[axis], factor);
      shape.insert(shape.begin() + axis + below(2), factor);
    }
    return m_.reshape(x, shape);
  }

  Value constant_for(Value x) {
    Sizes sizes;
    for (const Dim& size : x.shape()) {
      sizes.push_back(size.is_constant() && below(3) == 0 ? size.constant() : 1);
    }
    return below(4) == 0 ? filled(m_, sizes, 1) : m_.weights(sizes);
  }

  Value partner(Value x) {
    const auto fits = [&](Value other) { return other.shape() == x.shape(); };
    return *std::find_if(values_.begin(), values_.end(), fits);
  }

  Value part_of(Value x, int axis) {
    const Dim& size = x.dim(axis);
    switch (below(4)) {
      case 0: return m_.slice(x, axis, size - 1, size, -1);
      case 1: return m_.slice(x, axis, 0, ceil_div(size, 2), 1 + below(2));
      case 2: return m_.slice(x, axis, floor_div(size, 2), ceil_div(size, 2));
      default: return m_.gather(x, {axis}, {filled(m_, Sizes(x.rank(), 1), -below(2), DType::I64)});
    }
  }

  Value widened(Value x, int axis) {
    Shape amounts = x.dim(axis) == 1 ? x.shape() : Shape(x.rank(), 0);
    amounts[axis] = 2;
    if (x.dim(axis) == 1) return m_.broadcast(x, amounts);
    return m_.pad(x, amounts, Shape(x.rank(), 0), m_.scalar(DType::F32, 0));
  }

  Window window_over(Value x) {
    const int reach = below(2);
    return square_window(2 * reach + 1, 1 + below(3) / 2, reach, x.rank() - 2);
  }

  Value pooled(Value x) { return x.rank() < 3 ? x : m_.pool(Reduction::Max, x, window_over(x)); }

  Value convolved(Value x) {
    const Window window = window_over(x);
    const int64_t channels = x.dim(1).constant();
    const int64_t groups = below(3) == 0 ? channels : 1;
    Sizes sizes{groups > 1 ? channels : 1 + below(20), channels / groups};
    sizes.insert(sizes.end(), window.size.begin(), window.size.end());
    return m_.conv(x, m_.weights(sizes), window, groups);
  }

  Value product(Value x) {
    if (x.rank() == 4 && x.dim(1).is_constant()) return convolved(x);
    if (x.rank() < 2 || !x.shape().back().is_constant()) return x;
    return m_.matmul(x, m_.weights({x.shape().back().constant(), 4}));
  }

  Model& m_;
  std::mt19937 generator_;
  Values values_;
};

}  // namespace kiln::testing
