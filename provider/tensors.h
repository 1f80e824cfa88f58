#pragma once

#include <optional>
#include <vector>

#include "graphkiln/graph.h"
#include "provider/ort.h"

namespace kiln::provider {

// The type of a value that is passed in each run. It throws unless that is a tensor which both
// engines lay out alike: so for strings, sequences, maps, optionals and elements under a byte.
graphkiln::DType dtype_of(Ort::ConstValueInfo value);

// What ONNX Runtime has inferred. Empty for a scalar too, which its API does not tell from a tensor
// of unknown rank.
std::optional<std::vector<graphkiln::Dim>> shape_of(Ort::ConstValueInfo value);

// It shares the elements, unless they are misaligned or packed two to a byte.
graphkiln::Tensor borrow(Ort::ConstValue value);
graphkiln::Tensor copy(const graphkiln::Tensor& tensor);

}  // namespace kiln::provider
