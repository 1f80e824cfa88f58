#pragma once

#include "import/common/storage.h"
#include "import/onnx/proto.h"

namespace kiln::onnx::proto {

// Large tensors stay in `storage`, of which `bytes` are a part.
Model decode_model(std::string_view bytes, Storage& storage);
StoredTensor decode_tensor(std::string_view bytes, Storage& storage);
StoredTensor decode_sparse_tensor(std::string_view bytes, Storage& storage);  // as a dense one

std::string canonical_domain(std::string_view domain);  // "" for ONNX's own, which has two names

// Bounds the recursion of everything that walks subgraphs or functions.
void check_nesting(int depth);

}  // namespace kiln::onnx::proto
