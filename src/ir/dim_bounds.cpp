// The bounds of Dims, and the minima and maxima that they resolve.
#include <algorithm>

#include "base/error.h"
#include "ir/dim_terms.h"

namespace kiln {
namespace {

// How many atoms in a row a bound may open up. Each can double the work.
constexpr int kExpansions = 5;

bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, INT64_MIN, INT64_MAX));
}

int64_t multiply_bounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (is_unbounded(a) || is_unbounded(b)) return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  return saturate(__int128{a} * b);
}

Interval operator*(Interval a, Interval b) {
  const auto [lower, upper] =
      std::minmax({multiply_bounds(a.lower, b.lower), multiply_bounds(a.lower, b.upper),
                   multiply_bounds(a.upper, b.lower), multiply_bounds(a.upper, b.upper)});
  return {lower, upper};
}

Interval operator+(Interval a, Interval b) {
  const bool no_lower = a.lower == INT64_MIN || b.lower == INT64_MIN;
  const bool no_upper = a.upper == INT64_MAX || b.upper == INT64_MAX;
  return {no_lower ? INT64_MIN : saturate(__int128{a.lower} + b.lower),
          no_upper ? INT64_MAX : saturate(__int128{a.upper} + b.upper)};
}

// For a positive divisor.
Interval floor_div(Interval a, int64_t divisor) {
  return {a.lower == INT64_MIN ? a.lower : floor_quotient(a.lower, divisor),
          a.upper == INT64_MAX ? a.upper : floor_quotient(a.upper, divisor)};
}

Interval extreme(bool is_min, Interval a, Interval b) {
  if (is_min) return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
  return {std::max(a.lower, b.lower), std::max(a.upper, b.upper)};
}

Interval tight_bounds(const Dim& dim, int expansions = kExpansions);

// The most deeply nested term that `expanded_bounds` can open up, if any.
const Term* term_to_expand(const Dim& dim) {
  const Term* deepest = nullptr;
  for (const Term& term : DimAlgebra::terms(dim)) {
    const Atom* atom = as_atom(term);
    if (atom == nullptr || atom->kind == Atom::Kind::Symbol) continue;
    if (atom->kind != Atom::Kind::Quotient || atom->operands[1].is_constant()) deepest = &term;
  }
  return deepest;
}

// Moves the rest of the sum into one of its atoms, where it may cancel:
// n - min(n, 5) is max(0, n - 5), and n - 2*(n/2) is a remainder.
Interval expanded_bounds(const Dim& dim, const Term& term, int expansions) {
  const Atom& atom = *as_atom(term);
  const Dim rest = without_term(dim, term);
  const int64_t scale = term.coefficient;
  if (atom.kind == Atom::Kind::Quotient) {
    const int64_t divisor = atom.operands[1].constant();
    const Interval lost = Interval{-scale, -scale} * Interval{0, divisor - 1};
    const Interval scaled =
        tight_bounds(rest * divisor + atom.operands[0] * scale, expansions) + lost;
    return floor_div(scaled + Interval{divisor - 1, 0}, divisor);
  }
  const bool is_min = (atom.kind == Atom::Kind::Min) == (scale > 0);
  Interval result = tight_bounds(rest + atom.operands[0] * scale, expansions);
  for (size_t i = 1; i < atom.operands.size(); ++i) {
    result = extreme(is_min, result, tight_bounds(rest + atom.operands[i] * scale, expansions));
  }
  return result;
}

Interval tight_bounds(const Dim& dim, int expansions) {
  const Interval quick = DimAlgebra::quick_bounds(dim);
  if (expansions <= 0 || DimAlgebra::terms(dim).size() < 2) return quick;
  const Term* term = term_to_expand(dim);
  if (term == nullptr) return quick;
  try {
    const int cost = static_cast<int>(as_atom(*term)->operands.size()) - 1;
    const Interval expanded = expanded_bounds(dim, *term, expansions - cost);
    return {std::max(quick.lower, expanded.lower), std::min(quick.upper, expanded.upper)};
  } catch (const Error&) {
    return quick;  // the expansion overflows, though the expression itself need not
  }
}

bool never_exceeds(const Dim& a, const Dim& b) {
  return DimAlgebra::quick_bounds(a).upper <= DimAlgebra::quick_bounds(b).lower ||
         comparison(a, b).upper() <= 0;
}

// The operands of `dim` if it is a bare atom of this kind, and otherwise just `dim`.
std::vector<Dim> flattened(Atom::Kind kind, const Dim& dim) {
  const auto& terms = DimAlgebra::terms(dim);
  if (terms.size() != 1 || terms[0].coefficient != 1 || DimAlgebra::offset(dim) != 0) return {dim};
  const Atom* atom = as_atom(terms[0]);
  return atom != nullptr && atom->kind == kind ? atom->operands : std::vector<Dim>{dim};
}

Dim extreme(Atom::Kind kind, const Dim& a, const Dim& b) {
  const bool is_min = kind == Atom::Kind::Min;
  const auto beats = [&](const Dim& x, const Dim& y) {
    return is_min ? never_exceeds(x, y) : never_exceeds(y, x);
  };
  if (beats(a, b)) return a;
  if (beats(b, a)) return b;

  std::vector<Dim> operands = flattened(kind, a);
  for (const Dim& next : flattened(kind, b)) {
    if (std::any_of(operands.begin(), operands.end(), [&](const Dim& x) { return beats(x, next); }))
      continue;
    std::erase_if(operands, [&](const Dim& x) { return beats(next, x); });
    operands.push_back(next);
  }
  if (operands.size() == 1) return operands[0];
  std::sort(operands.begin(), operands.end(), [](auto& x, auto& y) { return precedes(x, y); });

  Interval bounds = tight_bounds(operands[0]);
  for (size_t i = 1; i < operands.size(); ++i)
    bounds = extreme(is_min, bounds, tight_bounds(operands[i]));
  return DimAlgebra::atom(kind, std::move(operands), bounds);
}

}  // namespace

Interval bounds_of(const std::vector<Term>& terms, int64_t offset) {
  Interval sum = {offset, offset};
  for (const Term& term : terms) {
    Interval product = {term.coefficient, term.coefficient};
    for (const auto& factor : term.factors) product = product * factor->bounds;
    sum = sum + product;
  }
  return sum;
}

Interval quotient_bounds(const Dim& a, const Dim& b) {
  const Interval dividend = tight_bounds(a);
  const Interval divisor = tight_bounds(b);
  if (divisor.lower > 0) {
    const Interval by_least = floor_div(dividend, divisor.lower);
    const Interval by_most = floor_div(dividend, divisor.upper);
    return {std::min(by_least.lower, by_most.lower), std::max(by_least.upper, by_most.upper)};
  }
  return dividend * Interval{divisor.lower < 0 ? -1 : 0, 1};
}

Dim comparison(const Dim& a, const Dim& b) {
  const auto is_huge = [](const Dim& dim) {
    return DimAlgebra::offset(dim) > INT64_MAX / 2 || DimAlgebra::offset(dim) < INT64_MIN / 2;
  };
  if (!is_huge(a) && !is_huge(b)) return a - b;
  if (a == b) return 0;
  if (a.upper() < b.lower()) return -1;
  if (a.lower() > b.upper()) return 1;
  return a - b;
}

int64_t Dim::lower() const { return is_constant() ? constant_ : tight_bounds(*this).lower; }
int64_t Dim::upper() const { return is_constant() ? constant_ : tight_bounds(*this).upper; }

Dim min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.constant(), b.constant());
  if (a == INT64_MIN || b == INT64_MAX) return a;
  if (b == INT64_MIN || a == INT64_MAX) return b;
  return extreme(Atom::Kind::Min, a, b);
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.constant(), b.constant());
  if (a == INT64_MAX || b == INT64_MIN) return a;
  if (b == INT64_MAX || a == INT64_MIN) return b;
  return extreme(Atom::Kind::Max, a, b);
}

}  // namespace kiln
