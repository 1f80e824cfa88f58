#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::gpu {

// An expression in a kernel's source. One that is a known integer folds.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::integral Integer>
  Term(Integer number) : number_(number), text_(std::to_string(*number_)) {}
  Term(std::string text) : text_(std::move(text)) {}
  Term(std::string_view text) : text_(text) {}
  Term(const char* text) : text_(text) {}
  // NOLINTEND(google-explicit-constructor)

  const std::optional<int64_t>& number() const { return number_; }
  bool is(int64_t number) const { return number_ == number; }
  const std::string& text() const { return text_; }

 private:
  std::optional<int64_t> number_;
  std::string text_;
};

// One term for each element of a short vector, or a single one if they are all the same.
using Lanes = std::vector<Term>;

inline const Term& lane(const Lanes& lanes, int i) { return lanes[lanes.size() > 1 ? i : 0]; }

// Puts the terms in the places of the pattern's dollar signs.
std::string fill_in(std::string_view pattern, std::initializer_list<Term> terms);

template <class... Terms>
Term spell(std::string_view pattern, const Terms&... terms) {
  return fill_in(pattern, {Term(terms)...});
}

// Arithmetic on indices, which are 32-bit ints. No operand of a division is negative.
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator%(const Term& a, const Term& b);
Term lesser(const Term& a, const Term& b);

// Conditions, of which 1 is the one that always holds.
Term operator<(const Term& a, const Term& b);
Term operator&(const Term& a, const Term& b);

}  // namespace kiln::gpu
