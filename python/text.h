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

// A model's data comes back as it went in: Python escapes what is not UTF-8.
inline nb::object to_exact_str(std::string_view text) {
  PyObject* made = PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape");
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace graphkiln
