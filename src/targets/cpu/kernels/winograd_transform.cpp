#include "targets/cpu/kernels/winograd_transform.h"

#include <array>
#include <cmath>
#include <numbers>

namespace kiln::cpu {
namespace {

using Taps = std::array<float, 3>;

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

// For each point, what the three taps are multiplied by: the point's powers, divided by the product
// of its distances to the other finite points.
std::vector<Taps> filter_matrix(const std::vector<double>& pairs) {
  std::vector<double> points{0};
  for (const double p : pairs) points.insert(points.end(), {p, -p});
  std::vector<Taps> matrix;
  for (const double x : points) {
    double scale = 1;
    for (const double other : points) scale /= other == x ? 1 : x - other;
    matrix.push_back({static_cast<float>(scale), static_cast<float>(scale * x),
                      static_cast<float>(scale * x * x)});
  }
  matrix.push_back({0, 0, 1});
  return matrix;
}

// Three lines of `width` elements, which follow each other, weighted and summed.
void mix(const Taps& taps, const float* lines, int64_t width, float* __restrict out) {
  for (int64_t i = 0; i < width; ++i) {
    out[i] = taps[0] * lines[i] + taps[1] * lines[width + i] + taps[2] * lines[2 * width + i];
  }
}

}  // namespace

// Points whose product is 1 keep the transforms' entries small, and so their rounding errors.
WinogradTransform::WinogradTransform(int outputs)
    : outputs_(outputs),
      pairs_(outputs == 2 ? std::vector<double>{1}
                          : std::vector{1 / std::numbers::sqrt2, std::numbers::sqrt2}) {}

std::vector<Val> WinogradTransform::input(const std::vector<Val>& pixels) const {
  std::vector<Val> result{every_other(pixels, 0, pairs_)};
  for (const double p : pairs_) {
    std::vector<double> others = pairs_;
    std::erase(others, p);
    const Val odd = every_other(pixels, 1, others);
    const Val even = every_other(pixels, 2, others);
    result.insert(result.end(), {scale_and_add(p, odd, even), scale_and_add(-p, odd, even)});
  }
  result.push_back(every_other(pixels, 1, pairs_));
  return result;
}

std::vector<Val> WinogradTransform::output(const std::vector<Val>& products) const {
  std::vector<Val> result(outputs_, 0);
  result.front() = products.front();
  result.back() = products.back();
  for (size_t pair = 0; pair < pairs_.size(); ++pair) {
    const Val sum = products[1 + 2 * pair] + products[2 + 2 * pair];
    const Val difference = products[1 + 2 * pair] - products[2 + 2 * pair];
    for (int i = 0; i < outputs_; ++i) {
      result[i] =
          scale_and_add(std::pow(pairs_[pair], i), i % 2 == 0 ? sum : difference, result[i]);
    }
  }
  return result;
}

void WinogradTransform::pack(const View& weights, int64_t width, float* destination) const {
  const std::vector<Taps> matrix = filter_matrix(pairs_);
  const Sizes sizes = to_sizes(weights.shape);
  const Sizes strides = to_sizes(weights.strides);
  const float* source = weights.buffer->contents.data<float>() + weights.offset.constant();
  const int64_t point_size = sizes[1] * width;
  std::vector<float> filters(9 * width);  // [row, column, output]
  std::vector<float> row(3 * width);
  for (int64_t first = 0; first < sizes[0]; first += width) {
    for (int64_t channel = 0; channel < sizes[1]; ++channel) {
      for (int tap = 0; tap < 9; ++tap) {
        const float* taps =
            source + channel * strides[1] + tap / 3 * strides[2] + tap % 3 * strides[3];
        for (int64_t i = 0; i < width; ++i) {
          filters[tap * width + i] = first + i < sizes[0] ? taps[(first + i) * strides[0]] : 0;
        }
      }
      float* out = destination + channel * width;
      for (const Taps& down : matrix) {
        mix(down, filters.data(), 3 * width, row.data());
        for (const Taps& across : matrix) {
          mix(across, row.data(), width, out);
          out += point_size;
        }
      }
    }
    destination += point_size * points() * points();
  }
}

}  // namespace kiln::cpu
