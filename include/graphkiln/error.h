#pragma once

#include <stdexcept>

#include "graphkiln/export.h"

namespace graphkiln {

// What is thrown for a bad model, input or option, and when a model runs out of memory.
class GRAPHKILN_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  ~Error() override;
};

}  // namespace graphkiln
