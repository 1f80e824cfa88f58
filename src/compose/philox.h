#pragma once

#include "compose/expr.h"

// Random numbers as a pure function of a key and a counter: Philox 4x32-10, from Salmon et al.,
// "Parallel random numbers: as easy as 1, 2, 3". Bits become numbers as they do in TensorFlow.
namespace kiln {

// A position in one of the generator's streams. These are u64 scalars.
struct Philox {
  Expr key;
  Expr counter_low;
  Expr counter_high;

  static Philox from_entropy(Builder& b);  // another one in each run
  // A stream that is unrelated to those of nearby seeds, which are u64 scalars.
  static Philox from_scrambled(const Expr& seed, const Expr& seed2);

  Expr uniform(const Type& type) const;  // floats from 0 up to but not including 1
  Expr integers(const Shape& shape, const Expr& low, const Expr& limit) const;
  Expr normal(const Type& type) const;
  Expr truncated_normal(const Type& type) const;  // within two deviations
};

}  // namespace kiln
