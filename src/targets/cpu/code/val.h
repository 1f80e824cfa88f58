#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/dtype.h"

namespace llvm {
class Value;
}

namespace kiln::cpu {

class Code;

// A scalar or a vector in the code being generated; using an operator on it emits an instruction.
//
// A number converts to a literal Val, which takes the type of whatever it meets, and is an i64
// on its own. Integer literals fold, so that a generator reads the same for fixed and for varying
// sizes. A scalar that meets a vector is repeated. Addresses are i64.
class Val {
 public:
  Val() = default;
  Val(int value) : integer_(value) {}                      // NOLINT(google-explicit-constructor)
  Val(int64_t value) : integer_(value) {}                  // NOLINT(google-explicit-constructor)
  Val(double value) : dtype_(DType::F64), real_(value) {}  // NOLINT(google-explicit-constructor)
  Val(Code& code, llvm::Value* value, DType dtype);

  DType dtype() const { return dtype_; }
  int lanes() const;
  bool is_literal() const { return value_ == nullptr; }
  std::optional<int64_t> integer() const;  // if it is an integer literal
  double real() const { return real_; }    // of a float literal
  bool is(int64_t literal) const { return integer() == literal; }

  Code& code() const { return *code_; }
  llvm::Value* raw() const { return value_; }

 private:
  Code* code_ = nullptr;
  llvm::Value* value_ = nullptr;
  DType dtype_ = DType::I64;
  int64_t integer_ = 0;
  double real_ = 0;
};

Val operator+(Val a, Val b);
Val operator-(Val a, Val b);
Val operator*(Val a, Val b);
Val operator/(Val a, Val b);  // these two trap on integers, as the processor does
Val operator%(Val a, Val b);
Val operator-(Val a);
Val operator&(Val a, Val b);
Val operator|(Val a, Val b);
Val operator^(Val a, Val b);
Val operator~(Val a);
Val operator<<(Val a, Val b);
Val operator>>(Val a, Val b);

// All are false for NaN.
Val operator<(Val a, Val b);
Val operator<=(Val a, Val b);
Val operator==(Val a, Val b);
inline Val operator>(Val a, Val b) { return b < a; }
inline Val operator>=(Val a, Val b) { return b <= a; }

Val select(Val condition, Val if_true, Val if_false);
// One instruction each, which keeps a NaN in `x` and ignores one in `bound`.
inline Val no_more_than(Val x, Val bound) { return select(bound < x, bound, x); }
inline Val no_less_than(Val x, Val bound) { return select(bound > x, bound, x); }

Val quotient(Val index, Val size);  // of numbers that are not negative, which is quicker
Val in_range(Val index, Val size);  // 0 <= index < size
Val multiply_add(Val a, Val b, Val c);
Val is_nan(Val x);
bool is_number_constant(Val x);  // known now, and not NaN

Val abs(Val x);
Val sqrt(Val x);
Val floor(Val x);
Val ceil(Val x);
Val round_to_even(Val x);

// As in C: a float must fit the integer type that it is converted to.
Val convert(Val x, DType to);
Val reinterpret(Val x, DType to);

Val splat(Val x, int lanes);  // a vector stays as it is
Val lane(Val vector, int index);
Val with_lane(Val vector, int index, Val element);
Val part(Val vector, int first, int lanes);               // lanes past the vector's end are zero
Val joined(const std::vector<Val>& vectors);              // side by side, as one
Val shuffled(Val vector, const std::vector<int>& order);  // lane i is lane order[i]
Val any(Val mask);

// These take as many vectors as each has lanes.
std::vector<Val> transposed(std::vector<Val> rows);
Val sum_each(std::vector<Val> rows);  // lane i is the sum of the lanes of rows[i]

// Calls the C library's function for doubles, lane by lane.
Val call_libm(const char* name, Val x, std::optional<Val> y = std::nullopt);

}  // namespace kiln::cpu
