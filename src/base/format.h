#pragma once

#include <fmt/core.h>

#include <string>

namespace kiln {

// Out of line, so that only one file pays for compiling fmt's implementation.
std::string format_packed(fmt::string_view pattern, fmt::format_args args);

// An object, since a call of a function with a std::string would find std::format too.
inline constexpr struct {
  template <class... Args>
  std::string operator()(fmt::format_string<Args...> pattern, Args&&... args) const {
    return format_packed(pattern, fmt::make_format_args(args...));
  }
} format;

// "a, b, c", with each item spelled by `spell`.
template <class Range, class Spell>
std::string join(const Range& items, Spell spell, const char* separator = ", ") {
  std::string text;
  const char* before = "";
  for (const auto& item : items) {
    text += before;
    text += spell(item);
    before = separator;
  }
  return text;
}

}  // namespace kiln
