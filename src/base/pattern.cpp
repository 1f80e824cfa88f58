#include "base/pattern.h"

#include <re2/re2.h>

#include "base/error.h"

namespace kiln {

Pattern::Pattern(const std::string& text) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(true);
  compiled_ = std::make_shared<const RE2>(text, options);
  if (!compiled_->ok()) fail("a pattern is not in RE2's syntax: {}", compiled_->error());
}

const std::string& Pattern::text() const { return compiled_->pattern(); }

bool Pattern::matches(std::string_view whole) const {
  return compiled_->Match(whole, 0, whole.size(), RE2::ANCHOR_BOTH, nullptr, 0);
}

std::optional<std::string_view> Pattern::find(std::string_view string, size_t from) const {
  re2::StringPiece match;
  if (!compiled_->Match(string, from, string.size(), RE2::UNANCHORED, &match, 1))
    return std::nullopt;
  return std::string_view(match.data(), match.size());
}

}  // namespace kiln
