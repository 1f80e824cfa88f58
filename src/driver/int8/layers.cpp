#include "driver/int8/layers.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/format.h"
#include "compose/quantization.h"
#include "ir/deferred.h"
#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/matmul.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"

namespace kiln::driver {
namespace {

constexpr float kLargestWeight = 127;  // -128 has no opposite

// The kind of an origin that names a layer. Rewrites keep a product's origins, but not its name.
// They may move views and zero padding past its input, which leaves that input's range as it was;
// one that scaled the input would break every saved calibration.
constexpr std::string_view kMark = "layer";

bool is_mark(const std::shared_ptr<const SourceNode>& source) { return source->kind == kMark; }
bool is_product(const Node& node) {
  return node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr;
}

void mark_layers(Graph& graph) {
  struct Operator {
    std::vector<Node*> products;
    std::string result;
  };
  std::unordered_map<const SourceNode*, Operator> operators;
  for (Node& node : graph.nodes()) {
    if (node.origin().empty() || node.outputs().empty()) continue;
    Operator& op = operators[node.origin().front().get()];
    if (is_product(node)) op.products.push_back(&node);
    if (!op.products.empty() && op.result.empty()) op.result = node.output().name();
  }
  for (const auto& [source, op] : operators) {
    if (op.products.size() != 1 || op.result.empty()) continue;
    op.products.front()->origin().push_back(
        std::make_shared<const SourceNode>(SourceNode{op.result, std::string(kMark)}));
  }
}

Tensor weights_of(const Node& product) {
  const Tensor& weights = *constant_of(product.input(1));
  return weights.dtype() == DType::F32 ? weights : folded(Cast{DType::F32}, {weights});
}

bool has_usable_weights(const Node& product) {
  const DType dtype = product.output().dtype();
  if ((dtype != DType::F32 && !is_half(dtype)) || constant_of(product.input(1)) == nullptr) {
    return false;
  }
  const Tensor weights = weights_of(product);
  return weights.count() > 0 && holds_throughout("is finite", weights, [](const Tensor& piece) {
           const auto* first = piece.data<float>();
           return std::all_of(first, first + piece.count(),
                              [](float w) { return std::isfinite(w); });
         });
}

// Calls visit(element, channel) for each element, where `axis` holds the channels.
template <class Visit>
void for_each_weight(const Tensor& weights, int axis, Visit visit) {
  const int64_t channels = weights.sizes()[axis];
  const int64_t run = row_major_strides(weights.sizes())[axis];
  for (int64_t at = 0, count = weights.count(); at < count;) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t i = 0; i < run; ++i) visit(at++, channel);
    }
  }
}

// Loops of its own, since every weight of a model passes through here each time it is loaded.
Tensor channel_scales(const Tensor& weights, int axis) {
  Sizes per_channel(weights.rank(), 1);
  const int64_t channels = per_channel[axis] = weights.sizes()[axis];
  Tensor scales(DType::F32, per_channel);
  const auto* weight = weights.data<float>();
  auto* scale = scales.mutable_data<float>();
  std::fill_n(scale, channels, 0.0F);
  for_each_weight(weights, axis, [&](int64_t at, int64_t channel) {
    scale[channel] = std::max(scale[channel], std::abs(weight[at]));
  });
  std::transform(scale, scale + channels, scale, [](float largest) {
    return std::isnormal(largest / kLargestWeight) ? largest / kLargestWeight : 1;
  });
  return scales;
}

void round_weights(const Tensor& weights, int axis, const Tensor& scales, Tensor& rounded) {
  const auto* weight = weights.data<float>();
  const auto* scale = scales.data<float>();
  auto* out = rounded.mutable_data<int8_t>();
  for_each_weight(weights, axis, [&](int64_t at, int64_t channel) {
    out[at] = static_cast<int8_t>(std::rint(weight[at] / scale[channel]));
  });
}

Value quantized_weights(Builder& b, const Tensor& weights, int axis) {
  const std::string how = format("int8 along axis {}", axis);
  const Tensor scales =
      remembered(how, {weights}, [&] { return channel_scales(read_all(weights), axis); });
  const auto write = [=](const Part& /*all*/, Tensor& out) {
    round_weights(read_all(weights), axis, scales, out);
  };
  const Tensor rounded = deferred(DType::I8, weights.sizes(), {how, {weights}, write});
  return dequantize({b, b.constant(rounded)}, {b.constant(scales), b.scalar(DType::I8, 0)});
}

}  // namespace

std::vector<Layer> simplify_to_layers(Graph& graph) {
  mark_layers(graph);
  simplify(graph);
  std::vector<Layer> layers;
  for (Node& node : graph.nodes()) {
    const auto mark = std::ranges::find_if(node.origin(), is_mark);
    if (mark != node.origin().end() && is_product(node) && has_usable_weights(node)) {
      layers.push_back({(*mark)->name, &node});
    }
    std::erase_if(node.origin(), is_mark);
  }
  return layers;
}

Value quantized_twin(const Layer& layer, Int8Encoding input) {
  Node& product = *layer.product;
  Builder b(product.output().graph(), product);
  const Quantization q{b.scalar(DType::F32, input.scale), b.scalar(DType::U8, input.zero_point)};
  const Tensor weights = weights_of(product);
  const int channel_axis = product.as<Conv>() != nullptr ? 0 : weights.rank() - 1;
  return b.add(product.op(), {dequantize(quantize({b, product.input(0)}, q), q),
                              quantized_weights(b, weights, channel_axis)});
}

void apply_calibration(Graph& graph, const Calibration& calibration) {
  for (const Layer& layer : simplify_to_layers(graph)) {
    const auto entry = calibration.layers.find(layer.name);
    if (entry == calibration.layers.end() || !entry->second.is_int8) continue;
    const Value exact = layer.product->output();
    const Value twin = Builder(graph, *layer.product)
                           .cast(quantized_twin(layer, entry->second.input), exact.dtype());
    twin.set_name(exact.name());
    graph.replace_uses(exact, twin);
  }
  remove_dead_nodes(graph);
}

}  // namespace kiln::driver
