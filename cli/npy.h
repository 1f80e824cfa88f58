#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.h"

// numpy's file of one array. It has no name for bf16, which ml_dtypes saves as two raw bytes.
namespace kiln::cli {

bool is_npy(std::string_view bytes);
Tensor decode_npy(std::string_view bytes);  // in either byte order, and C or Fortran order
std::string encode_npy(const Tensor& tensor);

}  // namespace kiln::cli
