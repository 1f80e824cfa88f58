#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Text in UTF-8.
namespace kiln {

inline constexpr std::string_view kWhitespace = " \t\n\v\f\r";

std::string_view trimmed(std::string_view text);  // of whitespace, at both ends
bool is_utf8(std::string_view bytes);

// The rest throw an Error for bytes that are not UTF-8.

// Removes the first character of `text`, which is not empty, and returns its bytes.
std::string_view take_character(std::string_view& text);
int64_t character_count(std::string_view text);

std::u32string to_code_points(std::string_view text);
std::string from_code_points(std::u32string_view codes);

struct CaseMapping {
  bool to_upper = false;
  bool is_ascii_only = false;
};

// One character at a time, and whatever the process's locale: "ß" has no upper case.
std::string change_case(std::string_view text, CaseMapping mapping);

}  // namespace kiln
