#pragma once

#include <array>
#include <vector>

#include "ops/view.h"
#include "targets/cpu/code/val.h"

namespace kiln::cpu {

// Winograd's F(m, 3) along one axis, for m of 2 or 4: m outputs of a 3-tap filter from m + 2
// products. It evaluates polynomials at 0, at pairs of points +p and -p, and at infinity.
//
// At stride 2, the even pixels meet the outer taps, by F(m, 2) at the same points without 0. The
// odd pixels meet the middle tap. They are interpolated at the finite points, so that their
// products join the same sums. That is 2m + 1 products for the 3m of a direct convolution.
//
// For centred integers at stride 1 it is exact. The points are then 1 and 2, with which both
// operands stay within i16, and the filter is scaled to integers. The i32 sums may wrap on the way.
class WinogradTransform {
 public:
  WinogradTransform(int outputs, int stride, bool is_integer);

  int outputs() const { return outputs_; }
  int stride() const { return stride_; }
  int span() const {
    return (outputs_ - 1) * stride_ + 3;
  }  // pixels, and what input() makes of them
  int filters() const { return outputs_ + 2; }         // transformed taps
  int sums() const { return outputs_ + 3 - stride_; }  // what output() takes

  // A sum has one or two products, each of an input and a filter.
  struct Product {
    Val input;
    Val filter;
  };
  Val products_in(Val sum) const;
  Product product(Val sum, Val number) const;

  std::vector<Val> input(const std::vector<Val>& pixels) const;
  std::vector<Val> output(const std::vector<Val>& products) const;
  // The sum that a result of output() along both axes stands for.
  Val unscaled(Val result) const;

  // In f32, tap 0, 1 or 2 of a filter is the sum of two of the transformed ones, scaled.
  struct Term {
    Val filter;
    Val factor;
  };
  std::array<Term, 2> terms_of(Val tap) const;

  // Whether these constant integer weights [outputs, channels, 3, 3] are exact for every input.
  bool is_exact_for(const View& weights) const;
  // Writes them, transformed along both axes, as f32 [panel, filter, channel, `width`] or as i16
  // [panel, filter, pair of channels, `width`, 2], with zeros past the last output and channel.
  void pack(const View& weights, int64_t width, Tensor& packed) const;

 private:
  int outputs_;
  int stride_;
  bool is_integer_;
  std::vector<double> pairs_;  // each p
  int scale_;                  // of the filter along one axis
  int last_scale_;             // the part of that which output() applies, at the last point
};

}  // namespace kiln::cpu
