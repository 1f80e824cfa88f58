#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

// No size exceeds this, which lets min(INT64_MAX, n) simplify to n.
inline constexpr int64_t kMaxSize = int64_t{1} << 40;

// An integer that only a run can tell.
struct Symbol {
  int id;  // its place in Bindings
  std::string name;
  int64_t min;
  int64_t max;
  bool from_inputs;  // bound before the first step runs, and not by a step
};

// The value of each symbol in one run, by id.
using Bindings = std::vector<int64_t>;

// An integer expression over symbols, kept canonical so that equal spellings compare equal:
// a sum of products of symbols, floor divisions, minima and maxima.
// Arithmetic that overflows throws an Error.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(Symbol symbol);

  bool is_constant() const { return terms_ == nullptr; }
  int64_t constant() const;         // throws unless is_constant()
  const Symbol* as_symbol() const;  // null unless the expression is one bare symbol

  // Bounds that follow from the symbols' ranges. They saturate at the limits of int64_t.
  int64_t lower() const;
  int64_t upper() const;

  int64_t evaluate(const Bindings& bindings) const;  // a division by zero gives 0
  std::vector<const Symbol*> symbols() const;        // each once, by rising id
  bool from_inputs() const;                          // true if all of its symbols are

  // These compare spellings. Unequal Dims may still have one value at run time: see Condition.
  friend bool operator==(const Dim& a, const Dim& b);
  friend std::strong_ordering operator<=>(const Dim& a, const Dim& b) = delete;

  Dim& operator+=(const Dim& other);
  Dim& operator*=(const Dim& other);

  struct Terms;

 private:
  friend struct DimAlgebra;

  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

bool operator==(const Dim& a, const Dim& b);
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
// Exact quotients cancel: (6*n*m) / (2*n) is 3*m, even where n is 0.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);  // for positive b
Dim floor_mod(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
std::string to_string(const Dim& dim);

}  // namespace kiln
