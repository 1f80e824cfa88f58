#pragma once

#include <string_view>

#include "import/onnx/proto.h"
#include "import/onnx/schedule.h"

// A model that ONNX Runtime saved fully optimised holds images as [N, C / block, H, W, block],
// under the shape [N, C, H, W], with C padded to whole blocks. The block is 8 or 16 channels,
// whichever suited the processor that saved it, and the file does not state it.
//
// The importer keeps the padding, but holds these images as their shape says. That makes no
// difference to the pointwise operators and the Concat that ONNX Runtime applies to them.
namespace kiln::onnx {

// Names an attribute of the operators, and the metadata by which a user may give its value.
inline constexpr std::string_view kNchwcBlockSize = "nchwc_block_size";

// Gives each operator of com.microsoft.nchwc that attribute, and drops the Reshapes that lay blocks
// bare. Throws if the file does not tell the block, or if another node depends on the layout.
// So it does if `cut`, the tensors at which the user cuts the model, names one that is in blocks.
void resolve_nchwc(proto::Model& model, const Names& cut);

}  // namespace kiln::onnx
