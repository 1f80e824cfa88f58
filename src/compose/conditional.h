#pragma once

#include <functional>

#include "compose/variant.h"

// Branches. A callback builds with the Builder that it is given, and may use any value of the
// graphs around it. It may be called more than once, and its values last for that call alone.
namespace kiln {

using Branch = std::function<Values(Builder&)>;

// The values of `yes` if the one element of `condition` is true, and otherwise those of `no`. A
// branch that throws an Error fails only the runs that take it.
//
// It specialises on a condition that depends on sizes alone, and on any condition if the branches'
// values differ in number, rank or element type. It then builds the taken branch last.
Values conditional(Builder& b, Value condition, const Branch& yes, const Branch& no);

// What becomes of two values that the branches give for one result.
enum class Merging : uint8_t {
  OneRank,          // they must have one rank
  ByRank,           // they are cases of a variant if their ranks differ
  KeepsSizesApart,  // or if they are different sizes, or lists of sizes of different lengths
};

// A branch that is built, and can still be added to.
struct Arm {
  Builder& b;
  bool is_true;
  Variants values;

  bool holds(Value x) const { return &x.graph() == &b.graph(); }
};

using VariantBranch = std::function<Variants(Builder&, bool is_true)>;
// May change the arms' values to make them agree, and tells whether they can be merged. If one
// branch has failed, both arms are the other.
using Reconcile = std::function<bool(Arm&, Arm&)>;

// As `conditional`, but different ranks are specialised on only if the inputs settle the condition.
Variants variant_conditional(Builder& b, Value condition, const VariantBranch& build,
                             Merging merging = Merging::ByRank, const Reconcile& reconcile = {});

}  // namespace kiln
