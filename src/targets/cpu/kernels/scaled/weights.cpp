#include "targets/cpu/kernels/scaled/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/format.h"
#include "targets/cpu/code/formats.h"

namespace kiln::cpu {
namespace {

// To nearest, except that only 0 becomes 0.
uint32_t rounded_bits(float scaled, float original) {
  const int whole =
      std::bit_cast<int>(scaled + static_cast<float>(kRoundingShift)) - kRoundingShiftBits;
  return static_cast<uint16_t>(whole != 0 ? whole : (original > 0) - (original < 0));
}

// One block of one panel.
class BlockScaler {
 public:
  BlockScaler(const DepthBlocks& blocks, int64_t width)
      : steps_(blocks.steps()), width_(width), lines_(2 * steps_ * width), scales_(width) {}

  void load(const float* weights, const float* factors, int64_t depth) {
    for (int64_t k = 0; k < depth; ++k) {
      const float inverse = factors[k] > 0 ? 1 / factors[k] : 0;
      for (int64_t i = k * width_; i < (k + 1) * width_; ++i) lines_[i] = weights[i] * inverse;
    }
    std::fill(lines_.begin() + depth * width_, lines_.end(), 0);
  }

  void store(uint32_t* out) {
    const std::vector<float> inverses = find_scales();
    for (int64_t step = 0; step < steps_; ++step, out += width_) {
      const float* low = &lines_[2 * step * width_];
      const float* high = low + width_;
      for (int64_t i = 0; i < width_; ++i) {
        out[i] = rounded_bits(low[i] * inverses[i], low[i]) |
                 rounded_bits(high[i] * inverses[i], high[i]) << 16;
      }
    }
    std::memcpy(out, scales_.data(), width_ * sizeof(float));
  }

 private:
  // Gives their inverses.
  std::vector<float> find_scales() {
    constexpr double kMinScale = 0x1p-120;
    std::vector<double> energies(width_);
    std::vector<float> peaks(width_);
    for (int64_t k = 0; k < 2 * steps_; ++k) {
      const float* line = &lines_[k * width_];
      for (int64_t i = 0; i < width_; ++i) {
        energies[i] += static_cast<double>(line[i]) * line[i];
        peaks[i] = std::max(peaks[i], std::abs(line[i]));
      }
    }
    std::vector<float> inverses(width_);
    for (int64_t i = 0; i < width_; ++i) {
      scales_[i] = static_cast<float>(
          std::max({std::sqrt(energies[i]) / kColumnNorm, peaks[i] / 32767.0, kMinScale}));
      inverses[i] = 1 / scales_[i];
    }
    return inverses;
  }

  int64_t steps_;
  int64_t width_;
  std::vector<float> lines_;  // [depth, width], equalised
  std::vector<float> scales_;
};

void scale_matrices(const Tensor& floats, const Tensor& equalizer, const DepthBlocks& blocks,
                    uint32_t* out) {
  const int64_t width = floats.sizes().back();
  const int64_t depth = equalizer.count();
  BlockScaler scaler(blocks, width);
  for (int64_t matrix = 0; matrix < floats.count(); matrix += depth * width) {
    for (int64_t first = 0; first < depth; first += blocks.depth) {
      scaler.load(floats.data<float>() + matrix + first * width, equalizer.data<float>() + first,
                  std::min(blocks.depth, depth - first));
      scaler.store(out);
      out += (blocks.steps() + 1) * width;
    }
  }
}

}  // namespace

DepthBlocks::DepthBlocks(int64_t whole_depth, int64_t max_depth)
    : count(ceil_div(whole_depth, max_depth).constant()),
      depth(count == 1 ? whole_depth
                       : round_up(ceil_div(whole_depth, count), kGranule).constant()) {}

// The factors are at most 1, so that no activation overflows.
Tensor equalizer(const Tensor& shares) {
  constexpr double kMinFactor = 0x1p-60;
  std::vector<double> factors = shares.doubles();
  const double largest = std::ranges::max(factors);
  for (double& x : factors) x = x > 0 ? std::max(std::sqrt(x / largest), kMinFactor) : 0;
  return Tensor::from_doubles(DType::F32, shares.sizes(), factors);
}

View scaled_panels(Recipe floats, Sizes sizes, const Tensor& equalizer, const DepthBlocks& blocks) {
  Recipe recipe = std::move(floats);
  recipe.how = format("{}, scaled in blocks of {}", recipe.how, blocks.depth);
  recipe.operands.push_back(equalizer);
  recipe.write = [=, write_floats = std::move(recipe.write)](const Part& panels, Tensor& out) {
    Sizes part_sizes = sizes;
    part_sizes[0] = panels.count;
    Tensor part(DType::F32, std::move(part_sizes));
    write_floats(panels, part);
    scale_matrices(part, equalizer, blocks, out.mutable_data<uint32_t>());
  };
  sizes.end()[-2] = blocks.lines();
  return constant_view(deferred(DType::U32, std::move(sizes), std::move(recipe)));
}

}  // namespace kiln::cpu
