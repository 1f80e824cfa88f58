#include "cli/text.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <set>

#include "base/error.h"

namespace kiln::cli {
namespace {

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

}  // namespace

void write_note(const std::string& line) {
  static std::set<std::string> written;
  if (written.insert(line).second) std::fprintf(stderr, "%s\n", line.c_str());
}

void write_text(const std::string& path, std::string_view text) {
  std::ofstream file(path);
  file << text;
  file.close();
  if (!file) fail("{}: cannot write it: {}", path, std::strerror(errno));
}

std::string counted(size_t count, std::string_view noun) {
  return format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> items;
  for (text = trimmed(text); !text.empty();) {
    const size_t length = std::min(text.find(','), text.size());
    items.push_back(trimmed(text.substr(0, length)));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return items;
}

Setting parse_setting(const std::string& text, const char* flag, const char* example) {
  const size_t sign = text.rfind('=');
  if (sign == std::string::npos || sign == 0) {
    fail("{} {}: give a name and a value, as in {} {}", flag, text, flag, example);
  }
  return {text.substr(0, sign), text.substr(sign + 1)};
}

}  // namespace kiln::cli
