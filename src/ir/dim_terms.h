#pragma once

#include <utility>
#include <vector>

#include "ir/dim.h"

// The inside of a Dim, for the files that implement it.
namespace kiln {

// The limits of int64_t stand for "unbounded".
struct Interval {
  int64_t lower;
  int64_t upper;
};

// A factor that no sum or product can spell. Atoms are shared between expressions, so each keeps
// what would otherwise take a walk over its operands.
struct Atom {
  enum class Kind : uint8_t { Symbol, Quotient, Min, Max };

  Kind kind;
  Symbol symbol;
  std::vector<Dim> operands;

  Interval bounds;
  // A symbol's id, or else a 128-bit hash of the spelling, which stands for it in comparisons.
  std::pair<uint64_t, uint64_t> identity;
  int depth = 0;       // of nesting
  int64_t weight = 1;  // how many atoms it would take to write it out; saturates
  bool from_inputs = true;

  // Heavy atoms are never walked as trees, which can take exponential time.
  bool is_heavy() const { return weight > 64; }
};

using Factors = std::vector<std::shared_ptr<const Atom>>;  // sorted, and repeated for powers

struct Term {
  int64_t coefficient;
  Factors factors;
};

struct Dim::Terms {
  std::vector<Term> list;  // sorted, with the highest degree first
  Interval bounds;         // of the Dim, taking its terms to be independent
};

struct DimAlgebra {
  static const std::vector<Term>& terms(const Dim& dim);
  static int64_t offset(const Dim& dim) { return dim.constant_; }
  static Interval quick_bounds(const Dim& dim);

  // Brings any terms into canonical form.
  static Dim sum(std::vector<Term> terms, int64_t offset = 0);
  // Simplifies nothing, unless `bounds` leave only one value.
  static Dim atom(Atom::Kind kind, std::vector<Dim> operands, Interval bounds);
};

// Total orders, which depend on the spelling alone.
bool precedes(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b);
bool precedes(const Dim& a, const Dim& b);

const Atom* as_atom(const Term& term);  // null unless it has one factor
Dim without_term(const Dim& dim, const Term& term);
int64_t coefficient_gcd(const Dim& dim);  // the offset takes no part

int64_t floor_quotient(int64_t a, int64_t b);
Interval bounds_of(const std::vector<Term>& terms, int64_t offset);
Interval quotient_bounds(const Dim& a, const Dim& b);

// A Dim with the sign of a - b. Unlike a - b, it tolerates the limits of int64_t as operands.
Dim comparison(const Dim& a, const Dim& b);

}  // namespace kiln
