#pragma once

#include <optional>
#include <string>

#include "ir/dim.h"

namespace kiln {

// A statement about sizes.
struct Condition {
  enum class Kind : uint8_t { Zero, NonZero, NonNegative };

  Kind kind;
  Dim value;

  // Its truth, where that is the same for all values of the symbols.
  std::optional<bool> proved() const;
  bool holds(const Bindings& bindings) const;
  Dim indicator() const;  // 1 where it holds, and 0 elsewhere

  friend bool operator==(const Condition&, const Condition&) = default;
};

Condition equal(const Dim& a, const Dim& b);
Condition at_least(const Dim& a, const Dim& b);
Condition at_most(const Dim& a, const Dim& b);
Condition either(const Condition& a, const Condition& b);
Condition operator!(const Condition& condition);
std::string to_string(const Condition& condition);

inline bool always(const Condition& condition) { return condition.proved().value_or(false); }
inline bool never(const Condition& condition) { return !condition.proved().value_or(true); }

}  // namespace kiln
