#pragma once

#include <functional>

#include "ops/builder.h"

// Tensors whose rank depends on data. A value has one rank, so such a tensor is a value for each
// rank that it may have, and whatever reads it is built for each, in the branches of an If. The
// results become plain values again as soon as the branches agree.
namespace kiln {

// In each run one of the `flags`, which are Bool scalars, is true. The cases of the others hold
// nothing of use. A plain value is a variant with one case, and no flag.
struct Variant {
  Values cases;
  Values flags;

  Variant(Value x = {}) : cases{x} {}  // NOLINT(google-explicit-constructor)
  Variant(Values cases, Values flags) : cases(std::move(cases)), flags(std::move(flags)) {}

  bool is_plain() const { return cases.size() == 1; }
};

using Variants = std::vector<Variant>;

// Thrown where a variant gets to what cannot take one. It is no Error, which a branch would keep.
struct NeedsFixedRank {};

// Builds for each combination of the operands' cases. Null operands and results pass through.
// Sizes that differ between the cases stay apart, so that arithmetic on shapes still folds.
using CaseBuilder = std::function<Variants(Builder&, const Values& operands)>;
Variants for_each_case(Builder& b, Variants operands, const CaseBuilder& build);

// `x` with only one case of each rank.
Variant merge_cases(Builder& b, const Variant& x);

// `x` without its axes of size 1. It specialises on the sizes that the inputs settle.
Variant squeeze_all(Builder& b, Value x);

}  // namespace kiln
