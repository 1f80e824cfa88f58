#include "targets/cpu/kernels/winograd/guard.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/deferred.h"
#include "passes/rules/rounding.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/scaled/weights.h"

namespace kiln::cpu {
namespace {

// Of a tile's energy to a block's. In an even tile of 6x6 it is 9, and in one of 9x9, 20.
constexpr double kMaxEnergyRatio = 0x1p8;
// Well above all that a tile can lose where squares underflow.
constexpr double kMinEnergy = 0x1p-100;
// Far enough below the largest f32 that the squares of the transformed pixels are finite too.
constexpr double kMaxEnergy = 0x1p96;

// What matters about a layer's filters, leaving out those that are all zero.
class FilterSurvey {
 public:
  explicit FilterSurvey(const View& weights)
      : taps_(std::ssize(tap_offsets(weights))), shares_(weights.shape[1].constant()) {
    constexpr int64_t kAtOnce = 256;
    const int64_t outputs = weights.shape[0].constant();
    for (int64_t first = 0; first < outputs; first += kAtOnce) {
      add_filters(read_slice(weights, 0, first, std::min(kAtOnce, outputs - first)));
    }
  }

  // The transforms would spread one infinity or NaN over all the results.
  bool is_bounded() const { return is_bounded_; }
  // A blur's result is never negative, however faint its outer taps are.
  bool is_blur() const { return !has_mixed_signs_; }

  // Whether filters skip taps or channels by design, as masked, Sobel or per-channel ones do. An
  // outlier would then hide in the part of a window that is skipped.
  bool is_sparse() const {
    const int64_t channels = std::ranges::count_if(shares_, [](double x) { return x > 0; });
    return 16 * live_taps_ < 15 * taps_ * filters_ || 4 * live_channels_ < 3 * channels * filters_;
  }

  Tensor shares() const {
    std::vector<double> means = shares_;
    for (double& share : means) share /= static_cast<double>(filters_);
    return Tensor::from_doubles(DType::F32, {std::ssize(means)}, means);
  }

 private:
  void add_filters(const View& weights) {
    const auto stride = [&](int axis) { return weights.strides[axis].constant(); };
    const Sizes taps = tap_offsets(weights);
    const float* first = weights.buffer->contents.data<float>() + weights.offset.constant();
    for (int64_t output = 0; output < weights.shape[0].constant(); ++output) {
      add_filter(first + output * stride(0), stride(1), taps);
    }
  }

  void add_filter(const float* filter, int64_t stride, const Sizes& taps) {
    std::vector<double> by_channel(shares_.size());
    std::vector<double> by_tap(taps_);
    double lowest = 0;
    double highest = 0;
    for (double& energy : by_channel) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const double weight = filter[taps[tap]];
        energy += weight * weight;
        by_tap[tap] += weight * weight;
        lowest = std::min(lowest, weight);
        highest = std::max(highest, weight);
      }
      filter += stride;
    }
    const double total = std::reduce(by_tap.begin(), by_tap.end());
    is_bounded_ = is_bounded_ && total <= kMaxFilterEnergy;
    has_mixed_signs_ = has_mixed_signs_ || (lowest < 0 && highest > 0);
    if (total == 0) return;
    ++filters_;
    live_taps_ += taps_ - std::ranges::count(by_tap, 0.0);
    live_channels_ += std::ssize(by_channel) - std::ranges::count(by_channel, 0.0);
    for (size_t i = 0; i < shares_.size(); ++i) shares_[i] += by_channel[i] * (1 / total);
  }

  int64_t taps_;
  std::vector<double> shares_;  // these four are summed over the filters
  int64_t filters_ = 0;
  int64_t live_taps_ = 0;
  int64_t live_channels_ = 0;
  bool is_bounded_ = true;
  bool has_mixed_signs_ = false;
};

Val energy_of(Val a, Val b) { return multiply_add(a, a, b * b); }

}  // namespace

std::optional<Tensor> channel_shares(const View& weights) {
  if (rules::has_round_numbers(weights.buffer->contents)) return std::nullopt;
  const Tensor shares =
      remembered("channel shares of " + spell_layout(weights), {weights.buffer->contents}, [&] {
        const FilterSurvey survey(weights);
        const bool suits = survey.is_bounded() && !survey.is_blur() && !survey.is_sparse();
        return suits ? survey.shares() : Tensor(DType::F32, {0});
      });
  return shares.count() > 0 ? std::optional(shares) : std::nullopt;
}

TileGuard::TileGuard(Kernel& kernel, const WinogradTile& tile, const View& channel_shares)
    : k_(kernel),
      tile_(tile),
      rows_((tile.down.outputs() * tile.down.stride() + 1) / 2),
      columns_(tile.across.outputs() * tile.across.stride() / 2),
      shares_(kernel.address(channel_shares)),
      cells_(kernel.stack(int64_t{rows_ + 2} * columns_ * kernel.machine().vector_bytes)),
      sides_(kernel.typed(0, DType::F32, kernel.machine().lanes())) {}

Val TileGuard::cell(Val row, int column) const {
  const int bytes = k_.machine().vector_bytes;
  return cells_ + row * (columns_ * bytes) + column * bytes;
}

void TileGuard::start_tile() const {
  sides_.set(0);
  for (int i = 0; i < (rows_ + 2) * columns_; ++i) {
    k_.store(cell(i / columns_, i % columns_), sides_.get(), {k_.machine().lanes()});
  }
}

Val TileGuard::shares_from(Val channel, const Lanes& lanes) const {
  return k_.load(DType::F32, shares_ + channel * size_of(DType::F32), lanes);
}

void TileGuard::add_line(Val line, const std::vector<Val>& pixels, Val shares) const {
  const Lanes whole{k_.machine().lanes()};
  const Val row = tile_.down.is_direct() ? select(line < tile_.taps / 3, 1, 0) : (line + 1) >> 1;
  const Val border = tile_.across.stride() == 1 ? energy_of(pixels.front(), pixels.back())
                                                : pixels.front() * pixels.front();
  sides_.set(multiply_add(border, shares, sides_.get()));
  for (int column = 0; column < columns_; ++column) {
    const Val address = cell(row, column);
    const Val energy = energy_of(pixels[2 * column + 1], pixels[2 * column + 2]);
    k_.store(address, multiply_add(energy, shares, k_.load(DType::F32, address, whole)), whole);
  }
}

Val TileGuard::is_even(Val rows, Val columns) const {
  const auto energy = [&](int row, int column) {
    return k_.load(DType::F32, cell(row, column), {k_.machine().lanes()});
  };
  Val total = sides_.get();
  for (int i = 0; i < (rows_ + 2) * columns_; ++i)
    total = total + energy(i / columns_, i % columns_);

  Val weakest = combine_lanes(Reduction::Sum, energy(1, 0));
  for (int i = 1; i < rows_ * columns_; ++i) {
    const int row = i / columns_;
    const int column = i % columns_;
    const Val block = combine_lanes(Reduction::Sum, energy(1 + row, column));
    // Past the edge of the result, no window needs this block.
    const Val is_needed =
        (2 * row / tile_.across.stride() < rows) & (2 * column / tile_.across.stride() < columns);
    weakest = select(is_needed, no_more_than(weakest, block), weakest);
  }
  total = combine_lanes(Reduction::Sum, total);
  const Val is_even =
      ((total + kMinEnergy) * (1 / kMaxEnergyRatio) < weakest) & (total < kMaxEnergy);
  return is_even | (columns == 0);
}

}  // namespace kiln::cpu
