#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "driver/int8/calibration.h"
#include "ir/tensor.h"

// What calibration learns of a tensor over all the samples.
namespace kiln::driver {

// It always holds 0, which padding needs an integer for.
struct Range {
  double low = 0;
  double high = 0;

  void add(std::span<const float> values);  // throws unless they are finite
  bool can_be_quantized() const;            // or is too narrow for a scale
  Int8Encoding encoding() const;
};

class Histogram {
 public:
  explicit Histogram(Range range);  // which can be quantised

  void add(std::span<const float> values);

  // Leaves out at most 100 - `percentile` per cent of the values at each end.
  Range percentile_range(double percentile) const;
  // Balances the error of rounding against that of clipping.
  Range least_error_range() const;

 private:
  double edge(int64_t bin) const;  // the lower one
  double squared_error(Range range) const;

  Range range_;
  std::vector<int64_t> counts_;  // without the zeros, which every range keeps exact
  int64_t total_ = 0;            // with them
};

// The root mean square of the differences, as a share of that of the exact values. For integers,
// which are often labels, it is the share that differs.
class RelativeError {
 public:
  void add(const Tensor& got, const Tensor& exact);  // another shape counts as wholly wrong
  double value() const;

  bool is_of_floats() const { return is_squared_; }
  bool saw_elements() const { return saw_elements_; }
  bool saw_another_shape() const { return saw_another_shape_; }

 private:
  bool saw_elements_ = false;
  bool saw_another_shape_ = false;
  double difference_ = 0;
  double size_ = 0;
  bool is_squared_ = true;
};

}  // namespace kiln::driver
