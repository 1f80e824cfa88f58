// The operators that Grappler and the Graph Transform Tool make of several. Each is taken apart
// again, since the passes do their own fusing.
#include <algorithm>

#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"

namespace kiln::tf {
namespace {

// One of the operators inside `node`. It has the attributes of that, unless `own` differ.
Items step(std::string_view op, const Node& node, Builder& b, const Values& inputs,
           proto::Attributes own = {}) {
  own.insert(node.proto().attributes.begin(), node.proto().attributes.end());
  const proto::Node inner{.name = node.proto().name, .op = std::string(op), .attributes = own};
  return import_as(op, Node(inner, to_items(inputs), node.scope()), b);
}

Expr swish(const Expr& x) { return x * sigmoid(x); }

Value activation(std::string_view name, const Node& node, Builder& b, Value input) {
  const Expr x = widened({b, input});
  if (name == "GeluExact") return gelu(x).cast(input.dtype());
  if (name == "GeluApproximate") return tanh_gelu(x).cast(input.dtype());
  if (name == "_MklSwish") return swish(x).cast(input.dtype());
  if (name == "_MklFusedMish") return mish(x).cast(input.dtype());
  if (name == "_FusedHardSwish") return hard_swish(x).cast(input.dtype());
  const auto alpha = static_cast<float>(node.real("leakyrelu_alpha", 0.2));
  for (const std::string_view op :
       {"Elu", "Identity", "LeakyRelu", "Relu", "Relu6", "Sigmoid", "Softplus", "Tanh"}) {
    if (name == op) return step(op, node, b, {input}, {{"alpha", alpha}})[0].tensor();
  }
  fail("the fused operator \"{}\" is not supported", name);
}

Value lone_activation(const Node& node, Builder& b) {
  return activation(node.op(), node, b, node.input(0));
}

// Gives `product` of the first two inputs, and then each of `fused_ops`, which take the other
// inputs in turn.
Value with_epilogue(std::string_view product, const Node& node, Builder& b) {
  if (!is_float(node.input(0).dtype())) fail("only its form for floats is supported");
  Value y = step(product, node, b, node.inputs(0, 2))[0].tensor();
  size_t next = 2;
  const auto apply = [&](std::string_view op, size_t count, const proto::Attributes& own) {
    Values operands = node.inputs(next, next + count);
    operands.insert(operands.begin(), y);
    next += count;
    return step(op, node, b, operands, own)[0].tensor();
  };
  const std::string layout = node.text("data_format", "NHWC").starts_with("NC") ? "NCHW" : "NHWC";
  for (const std::string& op : node.list("fused_ops").texts) {
    if (op == "BiasAdd" || op == "Add" || op == "Mul") {
      y = apply(op, 1, {{"data_format", layout}});
    } else if (op == "FusedBatchNorm") {
      y = apply(op, 4, {{"is_training", false}});
    } else {
      y = activation(op, node, b, y);
    }
  }
  if (next != node.input_count())
    fail("it has {} inputs, but its fused operators take {}", node.input_count(), next);
  return y;
}

Value conv_2d(const Node& node, Builder& b) {
  node.choice<bool>("filter_format", {{"HWIO", true}});
  return with_epilogue("Conv2D", node, b);
}

Value conv_3d(const Node& node, Builder& b) {
  if (!node.list("padding_list").integers.empty()) fail("padding_list is not supported");
  return with_epilogue("Conv3D", node, b);
}

Value depthwise_conv(const Node& node, Builder& b) {
  return with_epilogue("DepthwiseConv2dNative", node, b);
}

Value mat_mul(const Node& node, Builder& b) { return with_epilogue("MatMul", node, b); }
Value batch_mat_mul(const Node& node, Builder& b) {
  return with_epilogue("BatchMatMulV2", node, b);
}

// The inputs after the fifth are added before the activation.
Items batch_norm(const Node& node, Builder& b) {
  Items results = step("FusedBatchNormV3", node, b, node.inputs(0, 5));
  Expr y(b, results[0].tensor());
  for (const Value side : node.inputs(5, node.input_count())) y = y + side;
  results[0] = activation(node.text("activation_mode", "Identity"), node, b, y);
  return results;
}

Value layer_norm(const Node& node, Builder& b) {
  const Expr x = widened({b, node.input(0)});
  const Expr y = standardize(x, {resolve_axis(-1, x.rank())}, node.real("epsilon", 1e-3)).value;
  return (y * widened({b, node.input(1)}) + widened({b, node.input(2)}))
      .cast(node.input(0).dtype());
}

// The paddings and the filter are the inputs from `index` on.
Value pad_and_convolve(const Node& node, Builder& b, Value x, size_t index) {
  const Value padded = step("MirrorPad", node, b, {x, node.input(index)})[0].tensor();
  return step("Conv2D", node, b, {padded, node.input(index + 1)})[0].tensor();
}

Value pad_conv(const Node& node, Builder& b) { return pad_and_convolve(node, b, node.input(0), 1); }

Value resize_pad_conv(const Node& node, Builder& b) {
  const Items resized = step("ResizeBilinear", node, b, node.inputs(0, 2),
                             {{"align_corners", node.flag("resize_align_corners")}});
  return pad_and_convolve(node, b, b.cast(resized[0].tensor(), node.input(0).dtype()), 2);
}

Value unary_chain(const Node& node, Builder& b) {
  Value x = node.input(0);
  const Operators pointwise = math_operators();
  for (const std::string& op : node.list("op_names").texts) {
    if (std::ranges::count(pointwise, op, &Operator::name) == 0)
      fail("the fused operator \"{}\" is not supported", op);
    x = step(op, node, b, {x})[0].tensor();
  }
  return x;
}

}  // namespace

Operators fused_operators() {
  return {
      {"FusedPadConv2D", pad_conv},       {"FusedResizeAndPadConv2D", resize_pad_conv},
      {"_FusedBatchNormEx", batch_norm},  {"_FusedConv2D", conv_2d},
      {"_FusedConv3D", conv_3d},          {"_FusedDepthwiseConv2dNative", depthwise_conv},
      {"_FusedMatMul", mat_mul},          {"_MklFusedBatchMatMulV2", batch_mat_mul},
      {"_MklFusedMish", lone_activation}, {"_MklLayerNorm", layer_norm},
      {"_MklSwish", lone_activation},     {"_UnaryOpsComposition", unary_chain},
  };
}

}  // namespace kiln::tf
