#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace kiln {

// A regular expression in RE2's syntax. A search takes linear time, and threads may share one.
class Pattern {
 public:
  explicit Pattern(const std::string& text);  // throws an Error if it is none

  const std::string& text() const;
  bool matches(std::string_view whole) const;
  // The longest of the leftmost matches in `string` that start at `from` or later.
  std::optional<std::string_view> find(std::string_view string, size_t from) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace kiln
