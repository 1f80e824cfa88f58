// The weights of 16 output channels lie together in either layout, as runs of 8 channels. Split
// those runs into four quarters: by the half of the slab that they are in, and into even and odd
// ones. In blocks of 8, the half tells channels 0-7 from 8-15; in blocks of 16, the parity does.
#include "import/onnx/nchwc/filters.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/deferred.h"

namespace kiln::onnx {
namespace {

constexpr int kRun = 8;
constexpr int kSlab = 2 * kRun;
constexpr int64_t kSlabsOfAFilter = 32;  // more would only take time
constexpr double kSignificant = 5;       // standard deviations

using Lanes = std::array<double, kRun>;

// The sums of the magnitudes in each lane of each quarter, as [run of channels][part of their
// weights].
using Quarters = std::array<std::array<Lanes, 2>, 2>;

// As blocks of 8 would have them.
Quarters quarters_of(const Tensor& filter, int64_t slab) {
  const Tensor weights = read_part(filter, {0, slab * kSlab, kSlab});
  const auto* values = weights.data<float>();
  const int64_t count = weights.count();
  Quarters sums{};
  for (int64_t i = 0; i < count; ++i)
    sums[i < count / 2 ? 0 : 1][i / kRun % 2][i % kRun] += std::abs(values[i]);
  return sums;
}

// Whether some last channels are all zero, but fewer than a block, and no other part of a channel
// is.
bool is_padded(const Quarters& sums, int64_t block) {
  int zeros = 0;
  for (int channel = 0; channel < kSlab; ++channel) {
    const auto is_zero = [&](int part) { return sums[channel / kRun][part][channel % kRun] == 0; };
    if (is_zero(0) != is_zero(1) || (zeros > 0 && !is_zero(0))) return false;
    if (is_zero(0)) ++zeros;
  }
  return zeros > 0 && zeros < block;
}

// Trained channels differ in size. So the ratios of channel i to channel 8 + i rank alike in both
// parts of their weights, which Kendall's statistic measures. Under the wrong layout the two lists
// of ratios come from unrelated channels, and it is 0 but for chance.
int concordance(const Quarters& sums) {
  const auto order = [&](int part, int i, int j) {
    const double excess = sums[0][part][i] * sums[1][part][j] - sums[0][part][j] * sums[1][part][i];
    return excess > 0 ? 1 : excess < 0 ? -1 : 0;
  };
  int total = 0;
  for (int i = 0; i < kRun; ++i) {
    for (int j = 0; j < i; ++j) total += order(0, i, j) * order(1, i, j);
  }
  return total;
}

// For one size of block.
class Evidence {
 public:
  explicit Evidence(int64_t block) : block_(block) {}

  void add(Quarters sums, bool is_last_slab) {
    if (block_ == kSlab) std::swap(sums[0][1], sums[1][0]);
    concordance_ += concordance(sums);
    variance_ += kRun * (kRun - 1) * (2 * kRun + 5) / 18.0;
    is_padded_ |= is_last_slab && is_padded(sums, block_);
  }

  bool prevails_over(const Evidence& rival) const {
    if (rival.is_padded_) return false;
    if (is_padded_ && rival.deviations() < kSignificant) return true;
    return deviations() >= std::max(kSignificant, 3 * rival.deviations());
  }

 private:
  double deviations() const { return variance_ > 0 ? concordance_ / std::sqrt(variance_) : 0; }

  int64_t block_;
  double concordance_ = 0;
  double variance_ = 0;  // that chance would give it
  bool is_padded_ = false;
};

}  // namespace

std::optional<int64_t> block_size_of_filters(const Tensors& filters) {
  Evidence narrow(kRun);
  Evidence wide(kSlab);
  for (const Tensor& filter : filters) {
    const int64_t slabs = filter.sizes()[0] / kSlab;
    for (int64_t slab = std::max<int64_t>(slabs - kSlabsOfAFilter, 0); slab < slabs; ++slab) {
      const Quarters sums = quarters_of(filter, slab);
      for (Evidence* evidence : {&narrow, &wide}) evidence->add(sums, slab == slabs - 1);
    }
  }
  if (narrow.prevails_over(wide)) return kRun;
  if (wide.prevails_over(narrow)) return kSlab;
  return std::nullopt;
}

}  // namespace kiln::onnx
