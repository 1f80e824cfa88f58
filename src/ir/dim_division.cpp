// Floor division of Dims.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "ir/dim_terms.h"

namespace kiln {
namespace {

Dim quotient_atom(const Dim& a, const Dim& b) {
  return DimAlgebra::atom(Atom::Kind::Quotient, {a, b}, quotient_bounds(a, b));
}

// For a `divisor` of every coefficient. The offset rounds down.
Dim divide_coefficients(const Dim& dim, int64_t divisor) {
  std::vector<Term> terms = DimAlgebra::terms(dim);
  for (Term& term : terms) term.coefficient /= divisor;
  return DimAlgebra::sum(std::move(terms), floor_quotient(DimAlgebra::offset(dim), divisor));
}

// Divides a sum in which no coefficient shares all of `divisor`'s factors.
Dim divide_remainder(const Dim& a, int64_t divisor) {
  if (const int64_t common = std::gcd(coefficient_gcd(a), divisor); common > 1) {
    return floor_div(divide_coefficients(a, common), divisor / common);
  }
  // (x/c + y)/d is (x + c*y)/(c*d), which keeps the sizes deep in a strided network small.
  for (const Term& term : DimAlgebra::terms(a)) {
    const Atom* atom = as_atom(term);
    if (term.coefficient != 1 || atom == nullptr || atom->kind != Atom::Kind::Quotient) continue;
    const Dim& inner = atom->operands[1];
    if (!inner.is_constant() || inner.constant() > kMaxSize / divisor) continue;
    return floor_div(atom->operands[0] + without_term(a, term) * inner, inner * divisor);
  }
  return quotient_atom(a, divisor);
}

Dim divide_by_positive(const Dim& a, int64_t divisor) {
  std::vector<Term> multiples;
  std::vector<Term> others;
  for (const Term& term : DimAlgebra::terms(a)) {
    (term.coefficient % divisor == 0 ? multiples : others).push_back(term);
  }
  const int64_t offset = DimAlgebra::offset(a);
  Dim whole = divide_coefficients(DimAlgebra::sum(std::move(multiples), offset), divisor);
  if (others.empty()) return whole;
  const int64_t left_over = offset % divisor + (offset % divisor < 0 ? divisor : 0);
  return whole + divide_remainder(DimAlgebra::sum(std::move(others), left_over), divisor);
}

std::optional<Term> exact_quotient(const Term& a, const Term& b) {
  Term result{a.coefficient / b.coefficient, {}};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(result.factors),
                      [](auto& x, auto& y) { return precedes(x, y); });
  const bool exact = a.coefficient % b.coefficient == 0 &&
                     result.factors.size() + b.factors.size() == a.factors.size();
  return exact ? std::optional(result) : std::nullopt;
}

// Long division of polynomials, by a `b` that is not constant.
std::optional<Dim> exact_quotient(Dim a, const Dim& b) {
  Dim result = 0;
  while (a != 0) {
    if (a.is_constant()) return std::nullopt;
    const auto term = exact_quotient(DimAlgebra::terms(a)[0], DimAlgebra::terms(b)[0]);
    if (!term) return std::nullopt;
    const Dim step = DimAlgebra::sum({*term});
    result += step;
    a = a - step * b;
  }
  return result;
}

Dim divide_by_symbolic(const Dim& a, const Dim& b) {
  const int64_t common = coefficient_gcd(b);
  const int64_t content = std::gcd(common, DimAlgebra::offset(b) % common);
  if (const auto quotient = exact_quotient(a, divide_coefficients(b, content))) {
    return floor_div(*quotient, content);
  }
  return quotient_atom(a, b);
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& b) {
  if (!b.is_constant()) return divide_by_symbolic(a, b);
  const int64_t divisor = b.constant();
  if (a.is_constant()) return floor_quotient(a.constant(), divisor);
  if (divisor == 0) return 0;
  return divisor > 0 ? divide_by_positive(a, divisor) : floor_div(-a, -b);
}

Dim ceil_div(const Dim& a, const Dim& b) {
  if (b.is_constant()) return floor_div(a - 1, b) + 1;
  return -floor_div(-a, b);  // this way, exact quotients cancel
}

Dim floor_mod(const Dim& a, const Dim& b) { return a - floor_div(a, b) * b; }

}  // namespace kiln
