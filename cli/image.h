#pragma once

#include <optional>
#include <string_view>

#include "cli/sizes.h"
#include "ir/tensor.h"

namespace kiln::cli {

// Decodes an image, and fits it to `input`: grey, RGB or RGBA, resized, with the channels first or
// last, and repeated along the batch. Pixels run from 0 to 255 before `scale` is applied.
Tensor image_input(std::string_view bytes, const graphkiln::Port& input, SymbolicSizes& symbols,
                   std::optional<double> scale);

}  // namespace kiln::cli
