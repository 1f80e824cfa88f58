#include "base/unicode.h"

#include <algorithm>
#include <bit>
#include <clocale>
#include <cwctype>
#include <optional>

#include "base/error.h"

namespace kiln {
namespace {

// The bytes that UTF-8 takes for it.
size_t width_of(char32_t code) {
  return code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
}

// Surrogates are none.
bool is_character(char32_t code) { return code < 0xD800 || (code >= 0xE000 && code <= 0x10FFFF); }

std::optional<char32_t> first_code_point(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const int ones = std::countl_one(first);
  const size_t width = std::max(ones, 1);
  bool is_valid = ones != 1 && width <= text.size();
  char32_t code = first & (0x7F >> ones);
  for (size_t i = 1; is_valid && i < width; ++i) {
    is_valid = (text[i] & 0xC0) == 0x80;
    code = code << 6 | (text[i] & 0x3F);
  }
  if (!is_valid || width != width_of(code) || !is_character(code)) return std::nullopt;
  return code;
}

char32_t take_code_point(std::string_view& text) {
  const std::optional<char32_t> code = first_code_point(text);
  if (!code) fail("a string is not valid UTF-8");
  text.remove_prefix(width_of(*code));
  return *code;
}

void append_code_point(char32_t code, std::string& text) {
  const size_t width = width_of(code);
  const unsigned lead = width == 1 ? 0 : 0xF00U >> width;
  text += static_cast<char>(lead | code >> 6 * (width - 1));
  for (size_t i = width - 1; i-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

locale_t unicode_locale() {
  static auto* const locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (locale == nullptr) fail("changing the case of this text needs the system's locale C.UTF-8");
  return locale;
}

char32_t mapped(char32_t code, CaseMapping mapping) {
  if (code >= 0x80 && !mapping.is_ascii_only)
    return (mapping.to_upper ? towupper_l : towlower_l)(code, unicode_locale());
  const char32_t from = mapping.to_upper ? 'a' : 'A';
  return code >= from && code < from + 26 ? code ^ ('a' ^ 'A') : code;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhitespace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhitespace) + 1);
}

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::optional<char32_t> code = first_code_point(bytes);
    if (!code) return false;
    bytes.remove_prefix(width_of(*code));
  }
  return true;
}

std::string_view take_character(std::string_view& text) {
  const std::string_view all = text;
  return all.substr(0, width_of(take_code_point(text)));
}

int64_t character_count(std::string_view text) {
  int64_t count = 0;
  for (; !text.empty(); ++count) take_code_point(text);
  return count;
}

std::u32string to_code_points(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) codes += take_code_point(text);
  return codes;
}

std::string from_code_points(std::u32string_view codes) {
  std::string text;
  for (const char32_t code : codes) {
    if (!is_character(code)) fail("a string holds {:#x}, which is no character", uint32_t{code});
    append_code_point(code, text);
  }
  return text;
}

std::string change_case(std::string_view text, CaseMapping mapping) {
  std::string changed;
  changed.reserve(text.size());
  while (!text.empty()) append_code_point(mapped(take_code_point(text), mapping), changed);
  return changed;
}

}  // namespace kiln
