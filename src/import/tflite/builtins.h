#pragma once

#include <string>

namespace kiln::tflite {

// The schema's name for a builtin operator's code, whether or not it is supported.
std::string builtin_name(int code);

}  // namespace kiln::tflite
