#pragma once

#include "import/common/storage.h"
#include "import/tflite/flatbuffer.h"
#include "import/tflite/schema.h"

namespace kiln::tflite {

// Large tensors stay in `storage`.
schema::Model decode_model(Storage& storage);

// The vector in field `inside`, unless the next two fields from `outside` give an offset and a
// size. A file of over 2 GB has its bulk there, after the FlatBuffer.
std::string_view payload(const Table& table, int inside, int outside, const Storage& storage);

// The tensors of one subgraph. `buffers` are the model's.
std::vector<schema::Tensor> decode_tensors(const Table& subgraph,
                                           const std::vector<Bytes>& buffers);

// The dense form of a constant whose `values` are laid out as a SparsityParameters table says.
Tensor decode_sparse(const Table& sparsity, DType dtype, const Sizes& shape, const Bytes& values);

// Gives `op` the attributes that its entry in the registry lists, from an Operator table.
void decode_options(const Table& table, bool is_custom, const schema::Subgraph& graph,
                    Storage& storage, schema::Operator& op);

}  // namespace kiln::tflite
