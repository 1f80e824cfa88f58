#include "ir/condition.h"

#include "base/format.h"
#include "ir/dim_terms.h"

namespace kiln {
namespace {

using Kind = Condition::Kind;

// What is non-negative exactly where the condition holds.
Dim margin(const Condition& condition) {
  const Dim& value = condition.value;
  if (condition.kind == Kind::NonNegative) return value;
  return condition.kind == Kind::Zero ? min(value, -value) : max(value, -value) - 1;
}

std::optional<bool> proved_zero(const Dim& value) {
  if (value.is_constant()) return value == 0;
  if (DimAlgebra::offset(value) % coefficient_gcd(value) != 0) return false;  // such as 2*n + 1
  const int64_t lower = value.lower();
  const int64_t upper = value.upper();
  if (lower > 0 || upper < 0) return false;
  if (lower == upper) return true;
  return std::nullopt;
}

}  // namespace

std::optional<bool> Condition::proved() const {
  if (kind == Kind::NonNegative) {
    if (value.lower() >= 0) return true;
    if (value.upper() < 0) return false;
    return std::nullopt;
  }
  const std::optional<bool> zero = proved_zero(value);
  if (!zero) return std::nullopt;
  return *zero == (kind == Kind::Zero);
}

bool Condition::holds(const Bindings& bindings) const {
  const int64_t number = value.evaluate(bindings);
  return kind == Kind::NonNegative ? number >= 0 : (number == 0) == (kind == Kind::Zero);
}

Dim Condition::indicator() const {
  if (const std::optional<bool> truth = proved()) return *truth ? 1 : 0;
  return min(max(margin(*this), -1), 0) + 1;
}

Condition equal(const Dim& a, const Dim& b) {
  // Either order of the operands gives one spelling.
  const Dim difference = comparison(a, b);
  const bool flip = !difference.is_constant() && DimAlgebra::terms(difference)[0].coefficient < 0;
  return {Kind::Zero, flip ? -difference : difference};
}

Condition at_least(const Dim& a, const Dim& b) { return {Kind::NonNegative, comparison(a, b)}; }
Condition at_most(const Dim& a, const Dim& b) { return at_least(b, a); }

Condition either(const Condition& a, const Condition& b) {
  if (const std::optional<bool> truth = a.proved()) return *truth ? a : b;
  if (const std::optional<bool> truth = b.proved()) return *truth ? b : a;
  if (a == b) return a;
  return {Kind::NonNegative, max(margin(a), margin(b))};
}

Condition operator!(const Condition& condition) {
  if (condition.kind == Kind::NonNegative) return {Kind::NonNegative, -1 - condition.value};
  return {condition.kind == Kind::Zero ? Kind::NonZero : Kind::Zero, condition.value};
}

std::string to_string(const Condition& condition) {
  // Negative terms move to the right, so that n - m == 0 reads n == m.
  std::vector<Term> positive = DimAlgebra::terms(condition.value);
  positive.push_back({DimAlgebra::offset(condition.value), {}});
  std::erase_if(positive, [](const Term& term) { return term.coefficient < 0; });
  const Dim left = DimAlgebra::sum(std::move(positive));
  const char* relation = condition.kind == Kind::Zero      ? "=="
                         : condition.kind == Kind::NonZero ? "!="
                                                           : ">=";
  return format("{} {} {}", to_string(left), relation, to_string(left - condition.value));
}

}  // namespace kiln
