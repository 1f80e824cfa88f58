#include "base/environment.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"

namespace kiln {

std::string_view environment_text(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

uint32_t environment_number(const char* name, uint32_t fallback, uint32_t max) {
  const std::string_view text = environment_text(name);
  if (text.empty()) return fallback;
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number > max) {
    fail("{} is \"{}\"; set it to a whole number from 0 to {}", name, text, max);
  }
  return number;
}

}  // namespace kiln
