#pragma once

#include <string_view>
#include <vector>

#include "import/onnx/node.h"

// To add an operator, write its importer in a file under ops/ and list it in that file's table.
// A new file's table is declared below, and listed with its domain in registry.cpp.
namespace kiln::onnx {

// Builds a node's results. Where there are several, those that the node leaves out may be null or
// missing.
class Importer {
 public:
  using OneResult = Value (*)(const Node&, Builder&);
  using ManyResults = Values (*)(const Node&, Builder&);
  using ItemResults = Items (*)(const Node&, Builder&);  // for sequences and optionals

  Importer(OneResult function) : one_(function) {}      // NOLINT(google-explicit-constructor)
  Importer(ManyResults function) : many_(function) {}   // NOLINT(google-explicit-constructor)
  Importer(ItemResults function) : items_(function) {}  // NOLINT(google-explicit-constructor)

  Items operator()(const Node& node, Builder& b) const {
    if (one_ != nullptr) return {one_(node, b)};
    return many_ != nullptr ? to_items(many_(node, b)) : items_(node, b);
  }

 private:
  OneResult one_ = nullptr;
  ManyResults many_ = nullptr;
  ItemResults items_ = nullptr;
};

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
Operators generator_operators();
Operators gguf_operators();
Operators indexing_operators();
Operators matmul_operators();
Operators microsoft_layer_operators();
Operators movement_operators();
Operators normalization_operators();
Operators preview_operators();
Operators recurrent_operators();
Operators microsoft_qlinear_operators();
Operators microsoft_quantize_operators();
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
Operators transformer_operators();
Operators window_operators();

// The newest opset of the default domain. A later one may give any operator a new meaning.
inline constexpr int kNewestOpset = 29;

const Operator* find_operator(std::string_view domain, std::string_view name,
                              int opset);  // or null

}  // namespace kiln::onnx
