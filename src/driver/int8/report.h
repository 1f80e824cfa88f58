#pragma once

#include <span>
#include <string>

#include "driver/int8/calibration.h"
#include "driver/int8/statistics.h"

namespace kiln::driver {

struct OutputError {
  std::string name;  // the tensors of a sequence share it
  RelativeError error;
};

double worst_error(std::span<const OutputError> outputs);

// What a user must know of `chosen`, if anything. `outputs` were measured with `all_int8`.
std::string explain(const Calibration& chosen, const Calibration& all_int8,
                    std::span<const OutputError> outputs, double max_error);

}  // namespace kiln::driver
