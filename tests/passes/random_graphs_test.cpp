// Rules that are right one by one can still meet badly, or undo each other.
#include <random>

#include "passes/rewrite.h"
#include "passes/simplified.h"

namespace kiln::testing {
namespace {

// Grows a graph from the operations that the rules look for.
class Grower {
 public:
  Grower(Model& model, uint32_t seed) : m_(model), generator_(seed) {}

  Values grow() {
    values_ = {below(2) == 0 ? m_.input({2, 1, "n", 3}) : m_.input({2, 3, 4})};
    for (int i = 0; i < 12; ++i) values_.push_back(extend(below(4) == 0 ? any() : values_.back()));
    return below(2) == 0 ? Values{values_.back()} : Values{values_.back(), any()};
  }

 private:
  int below(size_t bound) { return static_cast<int>(generator_() % bound); }
  Value any() { return values_[below(values_.size())]; }

  Value extend(Value x) {
    const int axis = below(x.rank());
    switch (below(13)) {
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

  Value product(Value x) {
    if (x.rank() == 4 && x.dim(1).is_constant()) return conv3(m_, x, 2);
    if (x.rank() < 2 || !x.shape().back().is_constant()) return x;
    return m_.matmul(x, m_.weights({x.shape().back().constant(), 4}));
  }

  Model& m_;
  std::mt19937 generator_;
  Values values_;
};

TEST(RandomGraphs, KeepTheirValuesAndReachAFixpoint) {
  int changed = 0;
  constexpr int kCount = 400;
  for (uint32_t seed = 0; seed < kCount && !HasFailure(); ++seed) {
    const Recipe recipe = [&](Model& m) { return Grower(m, seed).grow(); };
    const Model original(recipe);
    SCOPED_TRACE(format("seed {}:\n{}", seed, to_text(original.graph())));
    remove_dead_nodes(original.graph());
    changed += static_cast<int>(simplified(recipe, 1e-4) != outline(original.graph()));
  }
  EXPECT_GT(changed, kCount / 2);
}

}  // namespace
}  // namespace kiln::testing
