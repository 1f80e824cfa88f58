#include "import/onnx/registry.h"

#include <map>

#include "import/onnx/onnx.h"

namespace kiln::onnx {
namespace {

struct Family {
  std::string_view domain;
  Operators (*operators)();
};

constexpr Family kFamilies[] = {
    {"", activation_operators},                                //
    {"", arithmetic_operators},                                //
    {"", attention_operators},                                 //
    {"", block_operators},                                     //
    {"", control_operators},                                   //
    {"", generator_operators},                                 //
    {"", indexing_operators},                                  //
    {"", linear_algebra_operators},                            //
    {"", linear_attention_operators},                          //
    {"", loss_operators},                                      //
    {"", mask_operators},                                      //
    {"", matmul_operators},                                    //
    {"", movement_operators},                                  //
    {"", ngram_operators},                                     //
    {"", normalization_operators},                             //
    {"", recurrent_operators},                                 //
    {"", reduction_operators},                                 //
    {"", region_operators},                                    //
    {"", resize_operators},                                    //
    {"", sequence_operators},                                  //
    {"", shape_operators},                                     //
    {"", convolution_operators},                               //
    {"", sampling_operators},                                  //
    {"", signal_operators},                                    //
    {"", string_operators},                                    //
    {"com.microsoft", microsoft_string_operators},             //
    {"", transformer_operators},                               //
    {"ai.onnx.preview", preview_operators},                    //
    {"com.microsoft", microsoft_attention_operators},          //
    {"com.microsoft", microsoft_convolution_operators},        //
    {"com.microsoft", microsoft_expert_operators},             //
    {"com.microsoft", microsoft_recurrent_operators},          //
    {"com.microsoft.nchwc", nchwc_operators},                  //
    {"com.microsoft", microsoft_layer_operators},              //
    {"com.microsoft", microsoft_normalization_operators},      //
    {"com.microsoft", microsoft_sampling_operators},           //
    {"com.microsoft", microsoft_distance_operators},           //
    {"ai.onnx.ml", encoder_operators},                         //
    {"ai.onnx.ml", ml_map_operators},                          //
    {"ai.onnx.ml", ml_feature_operators},                      //
    {"ai.onnx.ml", ml_linear_operators},                       //
    {"ai.onnx.ml", ml_svm_operators},                          //
    {"ai.onnx.ml", ml_tree_operators},                         //
    {"", window_operators},                                    //
    {"", cast_operators},                                      //
    {"", experimental_operators},                              //
    {"", gguf_operators},                                      //
    {"", pack_operators},                                      //
    {"", quantize_operators},                                  //
    {"", quantized_product_operators},                         //
    {"com.microsoft", microsoft_qlinear_operators},            //
    {"com.microsoft", microsoft_quantize_operators},           //
    {"com.microsoft", microsoft_quantized_gather_operators},   //
    {"com.microsoft", microsoft_quantized_product_operators},  //
};

// By domain and name, then by first opset.
using Registry = std::map<std::pair<std::string_view, std::string_view>, std::map<int, Operator>>;

const Registry& registry() {
  static const Registry all = [] {
    Registry entries;
    for (const auto& [domain, operators] : kFamilies) {
      for (const Operator& op : operators()) entries[{domain, op.name}].emplace(op.since, op);
    }
    return entries;
  }();
  return all;
}

}  // namespace

const Operator* find_operator(std::string_view domain, std::string_view name, int opset) {
  const auto found = registry().find({domain, name});
  if (found == registry().end()) return nullptr;
  const auto later = found->second.upper_bound(opset);
  return later == found->second.begin() ? nullptr : &std::prev(later)->second;
}

std::vector<OperatorInfo> supported_operators() {
  std::vector<OperatorInfo> operators;
  for (const auto& [key, versions] : registry()) {
    operators.push_back({std::string(key.first), std::string(key.second), versions.begin()->first});
  }
  return operators;
}

}  // namespace kiln::onnx
