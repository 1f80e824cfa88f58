#include "driver/int8/statistics.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace kiln::driver {
namespace {

constexpr double kSteps = 255;  // between the lowest code and the highest
constexpr int64_t kBins = 4096;
constexpr int kCandidates = 256;  // for each end of a range
constexpr int kSearches = 2;      // of both ends in turn, since each depends on the other

double square(double x) { return x * x; }

}  // namespace

void Range::add(std::span<const float> values) {
  for (const double value : values) {
    if (!std::isfinite(value)) fail("it holds {}", value);
    low = std::min(low, value);
    high = std::max(high, value);
  }
}

bool Range::can_be_quantized() const {
  return std::isnormal(static_cast<float>((high - low) / kSteps));
}

Int8Encoding Range::encoding() const {
  const double scale = (high - low) / kSteps;
  return {static_cast<float>(scale), static_cast<uint8_t>(std::rint(-low / scale))};
}

Histogram::Histogram(Range range) : range_(range), counts_(kBins) {}

void Histogram::add(std::span<const float> values) {
  const double bins_per_unit = kBins / (range_.high - range_.low);
  for (const float value : values) {
    // In this order, a NaN goes to the first bin.
    const double bin = std::min(std::max(0.0, (value - range_.low) * bins_per_unit), kBins - 1.0);
    counts_[static_cast<size_t>(bin)] += value != 0 ? 1 : 0;
  }
  total_ += std::ssize(values);
}

double Histogram::edge(int64_t bin) const {
  return std::lerp(range_.low, range_.high, static_cast<double>(bin) / kBins);
}

Range Histogram::percentile_range(double percentile) const {
  const auto tail = static_cast<int64_t>(static_cast<double>(total_) * (100 - percentile) / 100);
  const auto bins_in_tail = [&](const auto& first) {
    int64_t bins = 0;
    for (int64_t count = 0; bins < kBins && (count += first[bins]) <= tail;) ++bins;
    return bins;
  };
  const Range kept{std::min(edge(bins_in_tail(counts_.begin())), 0.0),
                   std::max(edge(kBins - bins_in_tail(counts_.rbegin())), 0.0)};
  return kept.can_be_quantized() ? kept : range_;  // nearly all of a sparse tensor is zero
}

double Histogram::squared_error(Range range) const {
  const double rounding = square((range.high - range.low) / kSteps) / 12;
  const double width = (range_.high - range_.low) / kBins;
  double sum = 0;
  for (int64_t bin = 0; bin < kBins; ++bin) {
    const double value = range_.low + (static_cast<double>(bin) + 0.5) * width;
    const double clipping = square(value - std::clamp(value, range.low, range.high));
    sum += static_cast<double>(counts_[bin]) * (rounding + clipping);
  }
  return sum;
}

Range Histogram::least_error_range() const {
  Range best = range_;
  double least = squared_error(best);
  const auto search = [&](double Range::* end) {
    for (int i = 1; i <= kCandidates && range_.*end != 0; ++i) {
      Range candidate = best;
      candidate.*end = range_.*end * i / kCandidates;
      if (const double error = squared_error(candidate);
          error < least && candidate.can_be_quantized()) {
        least = error;
        best = candidate;
      }
    }
  };
  for (int i = 0; i < kSearches; ++i) {
    search(&Range::high);
    search(&Range::low);
  }
  return best;
}

void RelativeError::add(const Tensor& got, const Tensor& exact) {
  is_squared_ = is_float(exact.dtype());
  const auto weight = [&](double x) { return !is_squared_ ? 1 : std::isfinite(x) ? x * x : 0; };
  const std::vector<double> ours = got.doubles();
  const std::vector<double> theirs = exact.doubles();
  for (const double x : theirs) size_ += weight(x);
  saw_elements_ = saw_elements_ || !ours.empty() || !theirs.empty();
  if (got.sizes() != exact.sizes()) {
    saw_another_shape_ = true;
    for (const double x : ours.size() > theirs.size() ? ours : theirs) difference_ += weight(x);
    return;
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    const double difference = ours[i] - theirs[i];
    difference_ += is_squared_ && !std::isfinite(difference) ? INFINITY : weight(difference);
  }
}

double RelativeError::value() const {
  if (difference_ == 0) return 0;
  return is_squared_ ? std::sqrt(difference_ / size_) : difference_ / size_;
}

}  // namespace kiln::driver
