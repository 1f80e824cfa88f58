#pragma once

#include <optional>

#include "ir/op.h"

namespace kiln {

enum class Distribution : uint8_t {
  Uniform,  // from 0 up to but not including 1
  Normal,   // with mean 0 and variance 1
};

// Random floats. With a seed, each evaluation gives the same ones: for a seed of 32 bits, those of
// numpy's RandomState, which ONNX's reference implementation draws from.
struct Random {
  Distribution distribution;
  Type type;
  std::optional<int64_t> seed;

  static constexpr std::string_view kName = "random";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  static constexpr bool kHasEffect = true;
};

}  // namespace kiln
