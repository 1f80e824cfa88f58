#pragma once

#include <string_view>
#include <vector>

#include "import/common/importer.h"
#include "import/onnx/node.h"

// To add an operator, write its importer in a file under ops/ and list it in that file's table.
// A new file's table is declared below, and listed with its domain in registry.cpp.
namespace kiln::onnx {

using Importer = BasicImporter<Node, Item>;

// An entry serves the opsets from `since` until that of the next entry with the same name.
struct Operator {
  std::string_view name;
  int since;
  Importer import;
};

using Operators = std::vector<Operator>;

Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators convolution_operators();
Operators linear_algebra_operators();
Operators linear_attention_operators();
Operators loss_operators();
Operators mask_operators();
Operators microsoft_attention_operators();
Operators microsoft_convolution_operators();
Operators control_operators();
Operators cast_operators();
Operators experimental_operators();
Operators generator_operators();
Operators gguf_operators();
Operators indexing_operators();
Operators matmul_operators();
Operators microsoft_layer_operators();
Operators ml_feature_operators();
Operators ml_linear_operators();
Operators ml_map_operators();
Operators ml_svm_operators();
Operators ml_tree_operators();
Operators microsoft_distance_operators();
Operators movement_operators();
Operators ngram_operators();
Operators normalization_operators();
Operators preview_operators();
Operators recurrent_operators();
Operators microsoft_expert_operators();
Operators microsoft_recurrent_operators();
Operators nchwc_operators();
Operators microsoft_qlinear_operators();
Operators microsoft_quantize_operators();
Operators microsoft_quantized_gather_operators();
Operators microsoft_quantized_product_operators();
Operators pack_operators();
Operators quantize_operators();
Operators quantized_product_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators microsoft_sampling_operators();
Operators microsoft_normalization_operators();
Operators block_operators();
Operators region_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();
Operators string_operators();
Operators microsoft_string_operators();
Operators encoder_operators();
Operators transformer_operators();
Operators window_operators();

// The newest opset of the default domain. A later one may give any operator a new meaning.
inline constexpr int kNewestOpset = 29;

const Operator* find_operator(std::string_view domain, std::string_view name,
                              int opset);  // or null

}  // namespace kiln::onnx
