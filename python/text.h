#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace graphkiln {

namespace nb = nanobind;

// Names and messages quote the model's file, which need not be valid UTF-8.
inline nb::object to_str(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
}

inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace graphkiln
