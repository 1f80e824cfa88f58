#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/format.h"

namespace kiln::cli {

// A line of a command's result.
template <class... Args>
void print(fmt::format_string<Args...> pattern, Args&&... args) {
  std::puts(format_packed(pattern, fmt::make_format_args(args...)).c_str());
}

void write_note(const std::string& line);

// A line about a choice that the program made. It goes to stderr, so that results can be piped, and
// only the first time.
template <class... Args>
void note(fmt::format_string<Args...> pattern, Args&&... args) {
  write_note(format_packed(pattern, fmt::make_format_args(args...)));
}

void write_text(const std::string& path, std::string_view text);

std::string counted(size_t count, std::string_view noun);  // "1 run", "2 runs"

std::optional<int64_t> parse_integer(std::string_view text);

// The items between commas, without the spaces around them. A last comma is allowed.
std::vector<std::string_view> split_list(std::string_view text);

struct Setting {
  std::string name;
  std::string value;
};

// Splits the NAME=VALUE that was given to `flag`. The error shows `example`.
Setting parse_setting(const std::string& text, const char* flag, const char* example);

}  // namespace kiln::cli
