#pragma once

#include <optional>

#include "ir/op.h"
#include "ops/random_stream.h"

namespace kiln {

enum class Distribution : uint8_t {
  Uniform,  // from 0 up to but not including 1
  Normal,   // with mean 0 and variance 1
};

struct Seed {
  int64_t value;
  std::shared_ptr<RandomStream> stream;  // counts the evaluations
};

// Random floats, which differ in each evaluation. Those of a seed's first one, if it has 32 bits,
// are those of numpy's RandomState, which ONNX's reference implementation draws from.
struct Random {
  Distribution distribution;
  Type type;
  std::optional<Seed> seed;

  static constexpr std::string_view kName = "random";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  static constexpr bool kHasEffect = true;
};

// Reserves `count` positions of a stream, for a generator that is built from other primitives.
// It gives the first, as a u64 scalar.
struct ReserveRandom {
  std::shared_ptr<RandomStream> stream;
  Dim count;

  static constexpr std::string_view kName = "reserve_random";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  static constexpr bool kHasEffect = true;
};

}  // namespace kiln
