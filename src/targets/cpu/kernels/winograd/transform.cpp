#include "targets/cpu/kernels/winograd/transform.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "targets/cpu/code/code.h"

namespace kiln::cpu {
namespace {

// factor * a + b
Val scale_and_add(double factor, Val a, Val b) {
  if (b.is(0)) return factor == 1 ? a : a * factor;
  if (std::abs(factor) == 1) return factor > 0 ? b + a : b - a;
  return multiply_add(a, factor, b);
}

// The sum of pixels[first + 2i] times the coefficient of y^i in the product of (y - p^2).
Val every_other(const std::vector<Val>& pixels, size_t first, const std::vector<double>& pairs) {
  std::vector<double> coefficients{1};
  for (const double p : pairs) {
    coefficients.insert(coefficients.begin(), 0);
    for (size_t i = 0; i + 1 < coefficients.size(); ++i) {
      coefficients[i] -= p * p * coefficients[i + 1];
    }
  }
  Val sum = 0;
  for (size_t i = coefficients.size(); i-- > 0;) {
    sum = scale_and_add(static_cast<float>(coefficients[i]), pixels[first + 2 * i], sum);
  }
  return sum;
}

// At +p and -p for each pair, from the pixels that start at `first`.
std::vector<Val> at_pairs(const std::vector<Val>& pixels, size_t first,
                          const std::vector<double>& pairs) {
  std::vector<Val> result;
  for (const double p : pairs) {
    std::vector<double> others = pairs;
    std::erase(others, p);
    const Val odd = every_other(pixels, first, others);
    const Val even = every_other(pixels, first + 1, others);
    result.insert(result.end(), {scale_and_add(p, odd, even), scale_and_add(-p, odd, even)});
  }
  return result;
}

struct Point {
  double x;
  double weight;  // 1 over the product of its distances to the others
};

std::vector<Point> finite_points(const std::vector<double>& pairs, int stride) {
  std::vector<Point> points;
  if (stride == 1) points.push_back({0, 1});
  for (const double p : pairs) points.insert(points.end(), {{p, 1}, {-p, 1}});
  for (Point& point : points) {
    for (const Point& other : points) point.weight /= other.x == point.x ? 1 : point.x - other.x;
  }
  return points;
}

// In f32, points whose product is 1 keep the transforms' entries small, and so their rounding
// errors.
std::vector<double> pairs_for(int outputs, bool is_integer) {
  if (outputs == 2) return {1};
  if (is_integer) return {1, 2};
  return {1 / std::numbers::sqrt2, std::numbers::sqrt2};
}

}  // namespace

WinogradTransform::WinogradTransform(int outputs, int stride, bool is_integer)
    : outputs_(outputs),
      stride_(stride),
      is_integer_(is_integer),
      pairs_(pairs_for(outputs, is_integer)),
      scale_(!is_integer    ? 1
             : outputs == 2 ? 2
                            : 24),
      last_scale_(is_integer && outputs == 4 ? 2 : 1) {}

WinogradTransform WinogradTransform::direct(int taps) {
  WinogradTransform none(/*outputs=*/1, /*stride=*/1, /*is_integer=*/false);
  none.taps_ = taps;
  return none;
}

// Each is a point's powers times its weight.
std::vector<WinogradTransform::Taps> WinogradTransform::filter_matrix() const {
  std::vector<Taps> matrix;
  if (is_direct()) {
    for (int i = 0; i < taps_; ++i) matrix.emplace_back(taps_)[i] = 1;
    return matrix;
  }
  if (stride_ == 2) matrix.push_back({0, 1, 0});
  for (const auto [x, weight] : finite_points(pairs_, stride_)) {
    const auto power = [&](int n) { return static_cast<float>(scale_ * weight * std::pow(x, n)); };
    matrix.push_back(stride_ == 1 ? Taps{power(0), power(1), power(2)}
                                  : Taps{power(0), 0, power(1)});
  }
  matrix.push_back({0, 0, static_cast<float>(scale_) / static_cast<float>(last_scale_)});
  return matrix;
}

Val WinogradTransform::products_in(Val sum) const {
  if (is_direct()) return taps_;
  return stride_ == 1 ? 1 : select(sum < outputs_, 2, 1);
}

WinogradTransform::Product WinogradTransform::product(Val sum, Val number) const {
  if (is_direct()) return {number, number};
  if (stride_ == 1) return {sum, sum};
  return {sum + number * sums(), select(number == 0, sum + 1, 0)};
}

std::vector<Val> WinogradTransform::input(const std::vector<Val>& pixels) const {
  if (is_direct()) return pixels;
  if (stride_ == 1) {
    std::vector<Val> result = at_pairs(pixels, 1, pairs_);
    result.insert(result.begin(), every_other(pixels, 0, pairs_));
    result.push_back(every_other(pixels, 1, pairs_));
    return result;
  }
  std::array<std::vector<Val>, 2> phases;
  for (size_t i = 0; i < pixels.size(); ++i) phases[i % 2].push_back(pixels[i]);
  std::vector<Val> result = at_pairs(phases[0], 0, pairs_);
  result.push_back(every_other(phases[0], 0, pairs_));
  // The weights are applied here, so that all points share the middle tap as it is.
  const std::vector<Point> points = finite_points(pairs_, stride_);
  const std::vector<Val> odd = at_pairs(phases[1], 0, pairs_);
  for (size_t i = 0; i < odd.size(); ++i) result.push_back(odd[i] * points[i].weight);
  return result;
}

std::vector<Val> WinogradTransform::output(const std::vector<Val>& products) const {
  if (is_direct()) return products;
  std::vector<Val> result(outputs_, 0);
  const size_t first = stride_ == 1 ? 1 : 0;  // of the pairs
  if (stride_ == 1) result.front() = products.front();
  result.back() = products.back() * last_scale_;
  for (size_t pair = 0; pair < pairs_.size(); ++pair) {
    const Val sum = products[first + 2 * pair] + products[first + 2 * pair + 1];
    const Val difference = products[first + 2 * pair] - products[first + 2 * pair + 1];
    for (int i = 0; i < outputs_; ++i) {
      result[i] =
          scale_and_add(std::pow(pairs_[pair], i), i % 2 == 0 ? sum : difference, result[i]);
    }
  }
  return result;
}

// The factor is 4, or 9 * 64. An odd number has an inverse modulo 2^32, so only the power of two
// costs bits.
Val WinogradTransform::unscaled(Val result) const {
  constexpr int kInverseOfNine = 0x38e38e39;
  if (!is_integer_) return result;
  return result * (outputs_ == 4 ? kInverseOfNine : 1) >>
         2 * std::countr_zero(static_cast<unsigned>(scale_));
}

// The first and the last transformed tap are one tap each. The remaining one, which is the middle
// tap or at stride 2 the first, makes the difference between +p and -p.
std::vector<WinogradTransform::Term> WinogradTransform::terms_of(Val tap) const {
  if (is_direct()) return {Term{tap, tap.code().typed(1, DType::F32)}};
  const std::vector<Taps> matrix = filter_matrix();
  const int remaining = 2 - stride_;
  const auto by_tap = [&](DType dtype, Val in_first, Val in_pair, Val in_last) {
    Code& code = tap.code();
    return select(tap == remaining, code.typed(in_pair, dtype),
                  select(tap == 2, code.typed(in_last, dtype), code.typed(in_first, dtype)));
  };
  const double half = 0.5 / matrix[1][remaining];
  return {Term{by_tap(DType::I64, 0, 1, filters() - 1),
               by_tap(DType::F32, 1.0 / matrix[0][1 - remaining], half, 1.0)},
          Term{2, by_tap(DType::F32, 0.0, -half, 0.0)}};
}

bool WinogradTransform::is_exact_for(const View& weights) const {
  if (!weights.is_dense(all_axes(weights.rank()))) return false;
  // Along each axis, the filter's transform makes a weight up to 3 or 12 times as large.
  const int64_t largest_weight = INT16_MAX / (outputs_ == 2 ? 9 : 144);
  const int64_t largest_sum = INT32_MAX >> 2 * std::countr_zero(static_cast<unsigned>(scale_));
  const int64_t depth = weights.shape[1].constant() * 9;
  return with_elements(weights, [&](const auto* filter) {
    for (int64_t output = 0; output < weights.shape[0].constant(); ++output, filter += depth) {
      double positive = 0;
      double negative = 0;
      for (int64_t i = 0; i < depth; ++i) {
        if (std::abs(filter[i]) > largest_weight) return false;
        (filter[i] > 0 ? positive : negative) += std::abs(filter[i]);
      }
      // Centred integers lie in a range of 255 that includes 0.
      if (255 * std::max(positive, negative) > static_cast<double>(largest_sum)) return false;
    }
    return true;
  });
}

}  // namespace kiln::cpu
