#pragma once

#include <vector>

#include "targets/common/view.h"
#include "targets/cpu/code/val.h"

namespace kiln::cpu {

// Winograd's F(m, 3) along one axis, for m of 2 or 4: m outputs of a 3-tap filter from m + 2
// products. It evaluates polynomials at 0, at pairs of points +p and -p, and at infinity.
class WinogradTransform {
 public:
  explicit WinogradTransform(int outputs);

  int outputs() const { return outputs_; }
  int points() const { return outputs_ + 2; }

  std::vector<Val> input(const std::vector<Val>& pixels) const;
  std::vector<Val> output(const std::vector<Val>& products) const;

  // Writes constant f32 weights [outputs, channels, 3, 3], transformed along both axes, as
  // [panel, point, channel, `width`], with zeros past the last output.
  void pack(const View& weights, int64_t width, float* destination) const;

 private:
  int outputs_;
  std::vector<double> pairs_;  // each p
};

}  // namespace kiln::cpu
