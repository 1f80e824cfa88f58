#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/tensor.h"

// numpy's file of one array. It has no name for bf16, which ml_dtypes saves as two raw bytes.
namespace kiln::cli {

struct StringArray {
  Sizes sizes;
  std::vector<std::string> strings;

  friend bool operator==(const StringArray&, const StringArray&) = default;
};

using Elements = std::variant<Tensor, StringArray>;

bool is_npy(std::string_view bytes);
Elements decode_npy(std::string_view bytes);       // in either byte order, and C or Fortran order
std::string encode_npy(const Elements& elements);  // strings as numpy's str

}  // namespace kiln::cli
