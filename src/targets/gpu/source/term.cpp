#include "targets/gpu/source/term.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::gpu {

std::string fill_in(std::string_view pattern, std::initializer_list<Term> terms) {
  if (std::ranges::count(pattern, '$') != std::ssize(terms)) {
    fail("internal error: {} terms for \"{}\"", terms.size(), pattern);
  }
  std::string text;
  for (const Term& term : terms) {
    const size_t place = pattern.find('$');
    text += pattern.substr(0, place);
    text += term.text();
    pattern.remove_prefix(place + 1);
  }
  return text += pattern;
}

Term operator+(const Term& a, const Term& b) {
  if (a.number() && b.number()) return *a.number() + *b.number();
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  return spell("($ + $)", a, b);
}

Term operator-(const Term& a, const Term& b) {
  if (b.number()) return a + -*b.number();
  return spell("($ - $)", a, b);
}

Term operator*(const Term& a, const Term& b) {
  if (a.number() && b.number()) return *a.number() * *b.number();
  if (a.is(0) || b.is(0)) return 0;
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  return spell("($ * $)", a, b);
}

// A divisor of 0 is the size of an empty tensor, whose elements no thread asks for.
Term operator/(const Term& a, const Term& b) {
  if (a.is(0) || b.is(0) || b.is(1)) return a;
  if (a.number() && b.number()) return *a.number() / *b.number();
  return spell("quotient($, $)", a, b);
}

Term operator%(const Term& a, const Term& b) {
  if (a.is(0) || b.is(0) || b.is(1)) return 0;
  if (a.number() && b.number()) return *a.number() % *b.number();
  return spell("modulo($, $)", a, b);
}

Term lesser(const Term& a, const Term& b) {
  if (a.number() && b.number()) return std::min(*a.number(), *b.number());
  return spell("min($, $)", a, b);
}

Term operator<(const Term& a, const Term& b) {
  if (a.number() && b.number()) return *a.number() < *b.number() ? 1 : 0;
  return spell("($ < $)", a, b);
}

Term operator&(const Term& a, const Term& b) {
  if (a.number()) return a.is(0) ? a : b;
  if (b.number()) return b.is(0) ? b : a;
  return spell("($ & $)", a, b);
}

}  // namespace kiln::gpu
