#pragma once

#include "import/common/storage.h"
#include "import/tf/proto.h"

// These throw protozero's exceptions, as well as Errors, for bytes that are damaged.
namespace kiln::tf::proto {

// Large tensors stay in `storage`, of which `bytes` are a part.
Model decode_graph(std::string_view bytes, Storage& storage);

Attributes decode_attributes(std::string_view node, Storage& storage);  // of a NodeDef

// A StoredTensor or, for a tensor of strings, a List. Here and below, complex numbers become real
// ones with a last axis for their two parts.
Attribute decode_tensor(std::string_view bytes, Storage& storage);
PartialShape decode_shape(std::string_view bytes);

// A tensor whose elements lie in `bytes` as they do in memory.
StoredTensor raw_tensor(DataType type, const PartialShape& shape, const Bytes& bytes);

// Each value of a field that holds strings or messages, and the last one, which is the one that
// counts unless the field is repeated.
std::vector<std::string_view> all_of_field(std::string_view message, uint32_t field);
std::string_view field_of(std::string_view message, uint32_t field);
int64_t integer_field_of(std::string_view message, uint32_t field);

}  // namespace kiln::tf::proto
