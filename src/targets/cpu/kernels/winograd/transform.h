#pragma once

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
  using Taps = std::vector<float>;

  WinogradTransform(int outputs, int stride, bool is_integer);
  // None: one output, from a product for each of so many taps.
  static WinogradTransform direct(int taps);

  bool is_direct() const { return outputs_ == 1; }
  int outputs() const { return outputs_; }
  int stride() const { return stride_; }
  int taps() const { return taps_; }
  // How many there are of pixels and transformed pixels, of transformed taps, and of their sums.
  int span() const { return (outputs_ - 1) * stride_ + taps_; }
  int filters() const { return outputs_ + taps_ - 1; }
  int sums() const { return is_direct() ? 1 : outputs_ + 3 - stride_; }

  // Each product in a sum is that of an input and a filter.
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

  // For each transformed tap, what the taps are multiplied by.
  std::vector<Taps> filter_matrix() const;
  // In f32, a tap of a filter is the sum of one or two of the transformed ones, scaled.
  struct Term {
    Val filter;
    Val factor;
  };
  std::vector<Term> terms_of(Val tap) const;

  // Whether these constant integer weights [outputs, channels, 3, 3] are exact for every input.
  bool is_exact_for(const View& weights) const;

 private:
  int outputs_;
  int stride_;
  int taps_ = 3;
  bool is_integer_;
  std::vector<double> pairs_;  // each p
  int scale_;                  // of the filter along one axis
  int last_scale_;             // the part of that which output() applies, at the last point
};

// Calls `use` with a constant view's first element, as f32, i8 or i16.
template <class Use>
auto with_elements(const View& view, Use use) {
  const Tensor& contents = view.buffer->contents;
  const int64_t offset = view.offset.constant();
  if (view.dtype() == DType::I8) return use(contents.data<int8_t>() + offset);
  if (view.dtype() == DType::I16) return use(contents.data<int16_t>() + offset);
  return use(contents.data<float>() + offset);
}

}  // namespace kiln::cpu
