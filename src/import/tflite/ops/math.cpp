#include "compose/math.h"

#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/tflite/registry.h"

namespace kiln::tflite {
namespace {

template <Expr (*formula)(const Expr&)>
Value of_one(const Node& node, Builder& b) {
  return formula({b, node.input(0)});
}

Expr relu_0_to_1(const Expr& x) { return clamp(x, 0, 1); }
Expr relu_n1_to_1(const Expr& x) { return clamp(x, -1, 1); }

Expr l2_normalization(const Expr& x) {
  constexpr double kEpsilon = 1e-6;
  return x / max(sqrt(sum(x * x, {resolve_axis(-1, x.rank())})), kEpsilon);
}

Value either_gelu(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return node.flag("approximate") ? tanh_gelu(x) : gelu(x);
}

Value prelu(const Node& node, Builder& b) { return leaky_relu({b, node.input(0)}, node.input(1)); }

Value scaled_softmax(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return softmax(x * node.real("beta"), {resolve_axis(-1, x.rank())});
}

// QUANTIZE needs no more, since each result is given its tensor's quantisation.
Value real_values(const Node& node, Builder& b) {
  return b.cast(node.dequantized(b, 0), DType::F32);
}

}  // namespace

Operators math_operators() {
  using namespace option;
  const Options keeps = {flag("keep_dims")};
  const Options seeds = {{"seed", Option::Kind::Long}, {"seed2", Option::Kind::Long}};
  return {
      {"ABS", TensorFlow{"Abs"}},
      {"ADD", TensorFlow{"AddV2"}, {activation()}},
      {"ADD_N", TensorFlow{"AddN"}},
      {"ARG_MAX", TensorFlow{"ArgMax", "output_type"}},
      {"ARG_MIN", TensorFlow{"ArgMin", "output_type"}},
      {"ATAN2", TensorFlow{"Atan2"}},
      {"AudioSpectrogram",
       TensorFlow{"AudioSpectrogram"},
       {integer("window_size"), integer("stride"), flag("magnitude_squared")}},
      {"BITCAST", TensorFlow{"Bitcast", "type"}, {}, Operands::Stored},
      {"BITWISE_XOR", TensorFlow{"BitwiseXor"}},
      {"BUCKETIZE", TensorFlow{"Bucketize"}, {{"boundaries", Option::Kind::Reals}}},
      {"CAST", TensorFlow{"Cast", "DstT"}, {}, Operands::Stored},
      {"CEIL", TensorFlow{"Ceil"}},
      {"COMPLEX_ABS", TensorFlow{"ComplexAbs", "Tout"}},
      {"COS", TensorFlow{"Cos"}},
      {"CUMSUM", TensorFlow{"Cumsum"}, {flag("exclusive"), flag("reverse")}},
      {"DEQUANTIZE", real_values},
      {"DIV", TensorFlow{"Div"}, {activation()}},
      {"ELU", TensorFlow{"Elu"}},
      {"EQUAL", TensorFlow{"Equal"}},
      {"EXP", TensorFlow{"Exp"}},
      {"FAKE_QUANT",
       TensorFlow{"FakeQuantWithMinMaxArgs"},
       {real("min"), real("max"), integer("num_bits"), flag("narrow_range")}},
      {"FLOOR", TensorFlow{"Floor"}},
      {"FLOOR_DIV", TensorFlow{"FloorDiv"}},
      {"FLOOR_MOD", TensorFlow{"FloorMod"}},
      {"GELU", either_gelu, {flag("approximate")}},
      {"GREATER", TensorFlow{"Greater"}},
      {"GREATER_EQUAL", TensorFlow{"GreaterEqual"}},
      {"HARD_SWISH", of_one<hard_swish>},
      {"IMAG", TensorFlow{"Imag", "Tout"}},
      {"L2_NORMALIZATION", of_one<l2_normalization>, {activation()}},
      {"LEAKY_RELU", TensorFlow{"LeakyRelu"}, {real("alpha")}},
      {"LESS", TensorFlow{"Less"}},
      {"LESS_EQUAL", TensorFlow{"LessEqual"}},
      {"LOCAL_RESPONSE_NORMALIZATION",
       TensorFlow{"LRN"},
       {integer("depth_radius"), real("bias"), real("alpha"), real("beta")}},
      {"LOG", TensorFlow{"Log"}},
      {"LOGICAL_AND", TensorFlow{"LogicalAnd"}},
      {"LOGICAL_NOT", TensorFlow{"LogicalNot"}},
      {"LOGICAL_OR", TensorFlow{"LogicalOr"}},
      {"LOGISTIC", TensorFlow{"Sigmoid"}},
      {"LOG_SOFTMAX", TensorFlow{"LogSoftmax"}},
      {"MAXIMUM", TensorFlow{"Maximum"}},
      {"MEAN", TensorFlow{"Mean"}, keeps},
      {"MINIMUM", TensorFlow{"Minimum"}},
      {"MUL", TensorFlow{"Mul"}, {activation()}},
      {"MULTINOMIAL", TensorFlow{"Multinomial", "output_dtype"}, seeds},
      {"Mfcc",
       TensorFlow{"Mfcc"},
       {real("lower_frequency_limit"), real("upper_frequency_limit"),
        integer("filterbank_channel_count"), integer("dct_coefficient_count")}},
      {"NEG", TensorFlow{"Neg"}},
      {"NOT_EQUAL", TensorFlow{"NotEqual"}},
      {"POW", TensorFlow{"Pow"}},
      {"PRELU", prelu},
      {"QUANTIZE", real_values},
      {"RANDOM_STANDARD_NORMAL", TensorFlow{"RandomStandardNormal", "dtype"}, seeds},
      {"RANDOM_UNIFORM", TensorFlow{"RandomUniform", "dtype"}, seeds},
      {"REAL", TensorFlow{"Real", "Tout"}},
      {"REDUCE_ALL", TensorFlow{"All"}, keeps},
      {"REDUCE_ANY", TensorFlow{"Any"}, keeps},
      {"REDUCE_MAX", TensorFlow{"Max"}, keeps},
      {"REDUCE_MIN", TensorFlow{"Min"}, keeps},
      {"REDUCE_PROD", TensorFlow{"Prod"}, keeps},
      {"RELU", TensorFlow{"Relu"}},
      {"RELU6", TensorFlow{"Relu6"}},
      {"RELU_0_TO_1", of_one<relu_0_to_1>},
      {"RELU_N1_TO_1", of_one<relu_n1_to_1>},
      {"RFFT2D", TensorFlow{"RFFT2D", "Tcomplex"}},
      {"RIGHT_SHIFT", TensorFlow{"RightShift"}},
      {"ROUND", TensorFlow{"Round"}},
      {"RSQRT", TensorFlow{"Rsqrt"}},
      {"SEGMENT_SUM", TensorFlow{"SegmentSum"}},
      {"SELECT", TensorFlow{"Select"}},
      {"SELECT_V2", TensorFlow{"SelectV2"}},
      {"SIGN", TensorFlow{"Sign"}},
      {"SIN", TensorFlow{"Sin"}},
      {"SOFTMAX", scaled_softmax, {real("beta")}},
      {"SQRT", TensorFlow{"Sqrt"}},
      {"SQUARE", TensorFlow{"Square"}},
      {"SQUARED_DIFFERENCE", TensorFlow{"SquaredDifference"}},
      {"SUB", TensorFlow{"Sub"}, {activation()}},
      {"SUM", TensorFlow{"Sum"}, keeps},
      {"TANH", TensorFlow{"Tanh"}},
      {"TOPK_V2", TensorFlow{"TopKV2", "index_type"}},
      {"UNIQUE", TensorFlow{"Unique", "out_idx"}},
      {"UNSORTED_SEGMENT_MAX", TensorFlow{"UnsortedSegmentMax"}},
      {"UNSORTED_SEGMENT_MIN", TensorFlow{"UnsortedSegmentMin"}},
      {"UNSORTED_SEGMENT_PROD", TensorFlow{"UnsortedSegmentProd"}},
      {"UNSORTED_SEGMENT_SUM", TensorFlow{"UnsortedSegmentSum"}},
      {"WHERE", TensorFlow{"Where"}},
  };
}

}  // namespace kiln::tflite
