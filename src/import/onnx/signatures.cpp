#include "import/onnx/signatures.h"

#include <climits>
#include <sstream>

#include "base/error.h"
#include "base/nearest.h"

namespace kiln::onnx {
namespace {

// Each operator of ONNX and ai.onnx.ml, with its most inputs and its attributes, in any opset. The
// letters of an attribute are its kinds: float, integer, string, tensor or graph, and capitals for
// lists. It may exist only in the opsets after one, or before one.
constexpr char kSignatures[] = R"table(
Abs(1) consumed_inputs:I<6 Acos(1) Acosh(1) Add(2) axis:i<7 broadcast:i<7 consumed_inputs:I<6
AffineGrid(2) align_corners:i And(2) axis:i<7 broadcast:i<7 ArgMax(1) axis:i keepdims:i
select_last_index:i>11 ArgMin(1) axis:i keepdims:i select_last_index:i>11 ArrayFeatureExtractor(2)
Asin(1) Asinh(1) Atan(1) Atanh(1) Attention(7) is_causal:i kv_num_heads:i left_window_size:i>24
q_num_heads:i qk_matmul_output_mode:i right_window_size:i>24 scale:f softcap:f softmax_precision:i
AveragePool(1) auto_pad:s ceil_mode:i>9 count_include_pad:i>6 dilations:I>18 kernel_shape:I pads:I
strides:I BatchNormalization(5) consumed_inputs:I<6 epsilon:f is_test:i<7 momentum:f spatial:i<9
training_mode:i>13 Bernoulli(1) dtype:i seed:f Binarizer(1) threshold:f BitCast(1) to:i BitShift(2)
direction:s BitwiseAnd(2) BitwiseNot(1) BitwiseOr(2) BitwiseXor(2) BlackmanWindow(1)
output_datatype:i periodic:i Cast(1) round_mode:s>23 saturate:i>18 to:is CastLike(2) round_mode:s>23
saturate:i>18 CastMap(1) cast_to:s map_form:s max_map:i CategoryMapper(1) cats_int64s:I
cats_strings:S default_int64:i default_string:s CausalConvWithState(4) activation:s dilation:i>28
Ceil(1) consumed_inputs:I<6 Celu(1) alpha:f CenterCropPad(2) axes:I Clip(3) consumed_inputs:I<6
max:f<11 min:f<11 Col2Im(3) dilations:I pads:I strides:I Compress(2) axis:i Concat(*) axis:i
ConcatFromSequence(1) axis:i new_axis:i Constant(0) sparse_value:t>10 value:t value_float:f>11
value_floats:F>11 value_int:i>11 value_ints:I>11 value_string:s>11 value_strings:S>11
ConstantOfShape(1) value:t Conv(3) auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I
ConvInteger(4) auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I ConvTranspose(3)
auto_pad:s dilations:I group:i kernel_shape:I output_padding:I output_shape:I pads:I strides:I
Cos(1) Cosh(1) CumProd(2) exclusive:i reverse:i CumSum(2) exclusive:i reverse:i DFT(3) axis:i<20
inverse:i onesided:i DeformConv(5) dilations:I group:i kernel_shape:I offset_group:i pads:I
strides:I DepthToSpace(1) blocksize:i mode:s>10 DequantizeLinear(3) axis:i>12 block_size:i>20
output_dtype:i>22 DequantizePacked(1) format:s output_dtype:i shape:I Det(1) DictVectorizer(1)
int64_vocabulary:I string_vocabulary:S Div(2) axis:i<7 broadcast:i<7 consumed_inputs:I<6 Dropout(3)
consumed_inputs:I<6 is_test:i<7 ratio:f<12 seed:i>11 DynamicQuantizeLinear(1) Einsum(*) equation:s
Elu(1) alpha:f consumed_inputs:I<6 Equal(2) axis:i<7 broadcast:i<7 Erf(1) Exp(1) consumed_inputs:I<6
Expand(2) Expm1(1) EyeLike(1) dtype:i k:i FeatureVectorizer(*) inputdimensions:I Flatten(1) axis:i
Floor(1) consumed_inputs:I<6 GRU(6) activation_alpha:F activation_beta:F activations:S clip:f
direction:s hidden_size:i layout:i>13 linear_before_reset:i>2 output_sequence:i<7 Gather(2) axis:i
GatherElements(2) axis:i GatherND(2) batch_dims:i>11 GeGLU(2) approximate:s Gelu(1) approximate:s
Gemm(3) alpha:f beta:f broadcast:i<7 transA:i transB:i GlobalAveragePool(1) GlobalLpPool(1) p:fi
GlobalMaxPool(1) Greater(2) axis:i<7 broadcast:i<7 GreaterOrEqual(2) GridSample(2) align_corners:i
mode:s padding_mode:s GroupNormalization(3) epsilon:f num_groups:i stash_type:i>20 GroupedMatMul(4)
transB:i HammingWindow(1) alpha:f>28 beta:f>28 output_datatype:i periodic:i HannWindow(1)
output_datatype:i periodic:i HardSigmoid(1) alpha:f beta:f consumed_inputs:I<6 HardSwish(1)
Hardmax(1) axis:i Identity(1) If(1) else_branch:g then_branch:g ImageDecoder(1) pixel_format:s
Imputer(1) imputed_value_floats:F imputed_value_int64s:I replaced_value_float:f
replaced_value_int64:i InstanceNormalization(3) consumed_inputs:I<6 epsilon:f IsInf(1)
detect_negative:i detect_positive:i IsNaN(1) LRN(1) alpha:f beta:f bias:f size:i LSTM(8)
activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i input_forget:i
layout:i>13 output_sequence:i<7 LabelEncoder(1) classes_strings:S<2 default_float:f>1
default_int64:i default_string:s default_tensor:t>3 keys_floats:F>1 keys_int64s:I>1 keys_strings:S>1
keys_tensor:t>3 values_floats:F>1 values_int64s:I>1 values_strings:S>1 values_tensor:t>3
LayerNormalization(3) axis:i epsilon:f stash_type:i LeakyRelu(1) alpha:f consumed_inputs:I<6 Less(2)
axis:i<7 broadcast:i<7 LessOrEqual(2) LinearAttention(6) chunk_size:i kv_num_heads:i q_num_heads:i
scale:f update_rule:s v_num_heads:i>28 LinearClassifier(1) classlabels_ints:I classlabels_strings:S
coefficients:F intercepts:F multi_class:i post_transform:s LinearRegressor(1) coefficients:F
intercepts:F post_transform:s targets:i Log(1) consumed_inputs:I<6 Log1p(1) LogCumSumExp(1) axis:i
LogSoftmax(1) axis:i Loop(*) body:g LpNormalization(1) axis:i p:i LpPool(1) auto_pad:s
ceil_mode:i>17 dilations:I>17 kernel_shape:I p:fi pads:I strides:I MatMul(2) MatMulInteger(4) Max(*)
consumed_inputs:I<6 MaxPool(1) auto_pad:s ceil_mode:i>9 dilations:I>9 kernel_shape:I pads:I
storage_order:i>7 strides:I MaxRoiPool(2) pooled_shape:I spatial_scale:f MaxUnpool(3) kernel_shape:I
pads:I strides:I Mean(*) consumed_inputs:I<6 MeanVarianceNormalization(1) axes:I epsilon:f>28
MelWeightMatrix(5) output_datatype:i Min(*) consumed_inputs:I<6 Mish(1) Mod(2) fmod:i Mul(2)
axis:i<7 broadcast:i<7 consumed_inputs:I<6 Multinomial(1) dtype:i sample_size:i seed:f Neg(1)
consumed_inputs:I<6 NegativeLogLikelihoodLoss(3) ignore_index:i reduction:s NonMaxSuppression(5)
center_point_box:i NonZero(1) Normalizer(1) norm:s Not(1) OneHot(3) axis:i OneHotEncoder(1)
cats_int64s:I cats_strings:S zeros:i Optional(1) type:s OptionalGetElement(1) OptionalHasElement(1)
Or(2) axis:i<7 broadcast:i<7 PRelu(2) consumed_inputs:I<6 Pack(1) axis:i bits:i group_size:i
output_type:i radix:i Pad(4) mode:s paddings:I<2 pads:I>1<11 value:f<11 Pow(2) axis:i<7
broadcast:i<7 QLinearConv(9) auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I
QLinearMatMul(8) QuantizeLinear(3) axis:i>12 block_size:i>20 output_dtype:i>20 precision:i>22
saturate:i>18 RMSNormalization(2) axis:i epsilon:f stash_type:i RNN(6) activation_alpha:F
activation_beta:F activations:S clip:f direction:s hidden_size:i layout:i>13 output_sequence:i<7
RandomNormal(0) dtype:i mean:f scale:f seed:f shape:I RandomNormalLike(1) dtype:i mean:f scale:f
seed:f RandomUniform(0) dtype:i high:f low:f seed:f shape:I RandomUniformLike(1) dtype:i high:f
low:f seed:f Range(3) stash_type:i>26 Reciprocal(1) consumed_inputs:I<6 ReduceL1(2) axes:I<18
keepdims:i noop_with_empty_axes:i>17 ReduceL2(2) axes:I<18 keepdims:i noop_with_empty_axes:i>17
ReduceLogSum(2) axes:I<18 keepdims:i noop_with_empty_axes:i>17 ReduceLogSumExp(2) axes:I<18
keepdims:i noop_with_empty_axes:i>17 ReduceMax(2) axes:I<18 keepdims:i noop_with_empty_axes:i>17
ReduceMean(2) axes:I<18 keepdims:i noop_with_empty_axes:i>17 ReduceMin(2) axes:I<18 keepdims:i
noop_with_empty_axes:i>17 ReduceProd(2) axes:I<18 keepdims:i noop_with_empty_axes:i>17 ReduceSum(2)
axes:I<13 keepdims:i noop_with_empty_axes:i>12 ReduceSumSquare(2) axes:I<18 keepdims:i
noop_with_empty_axes:i>17 RegexFullMatch(1) pattern:s Relu(1) consumed_inputs:I<6 Reshape(2)
allowzero:i>13 consumed_inputs:I<5 shape:I<5 Resize(4) antialias:i>17 axes:I>17
coordinate_transformation_mode:s>10 cubic_coeff_a:f>10 exclude_outside:i>10 extrapolation_value:f>10
keep_aspect_ratio_policy:s>17 mode:s nearest_mode:s>10 ReverseSequence(2) batch_axis:i time_axis:i
RoiAlign(3) coordinate_transformation_mode:s>15 mode:s output_height:i output_width:i
sampling_ratio:i spatial_scale:f RotaryEmbedding(4) interleaved:i num_heads:i rotary_embedding_dim:i
Round(1) STFT(4) onesided:i SVMClassifier(1) classlabels_ints:I classlabels_strings:S coefficients:F
kernel_params:F kernel_type:s post_transform:s prob_a:F prob_b:F rho:F support_vectors:F
vectors_per_class:I SVMRegressor(1) coefficients:F kernel_params:F kernel_type:s n_supports:i
one_class:i post_transform:s rho:F support_vectors:F Scaler(1) offset:F scale:F Scan(*) body:g
directions:I<9 num_scan_inputs:i scan_input_axes:I>8 scan_input_directions:I>8 scan_output_axes:I>8
scan_output_directions:I>8 Scatter(3) axis:i ScatterElements(3) axis:i reduction:s>15 ScatterND(3)
reduction:s>15 Selu(1) alpha:f consumed_inputs:I<6 gamma:f SequenceAt(2) SequenceConstruct(*)
SequenceEmpty(0) dtype:i SequenceErase(2) SequenceInsert(3) SequenceLength(1) SequenceMap(*) body:g
Shape(1) end:i>14 start:i>14 Shrink(1) bias:f lambd:f Sigmoid(1) consumed_inputs:I<6 Sign(1) Sin(1)
Sinh(1) Size(1) Slice(5) axes:I<10 ends:I<10 starts:I<10 Softmax(1) axis:i
SoftmaxCrossEntropyLoss(3) ignore_index:i reduction:s Softplus(1) Softsign(1) SpaceToDepth(1)
blocksize:i mode:s>27 Split(2) axis:i num_outputs:i>17 split:I<13 SplitToSequence(2) axis:i
keepdims:i Sqrt(1) consumed_inputs:I<6 Squeeze(2) axes:I<13 StringConcat(2) StringNormalizer(1)
case_change_action:s is_case_sensitive:i locale:s stopwords:S StringSplit(1) delimiter:s maxsplit:i
Sub(2) axis:i<7 broadcast:i<7 consumed_inputs:I<6 Sum(*) consumed_inputs:I<6 SwiGLU(2) alpha:f
Swish(1) alpha:f Tan(1) Tanh(1) consumed_inputs:I<6 TensorScatter(3) axis:i mode:s
TfIdfVectorizer(1) max_gram_length:i max_skip_count:i min_gram_length:i mode:s ngram_counts:I
ngram_indexes:I pool_int64s:I pool_strings:S weights:F ThresholdedRelu(1) alpha:f Tile(3) TopK(2)
axis:i k:i<10 largest:i>10 sorted:i>10 Transpose(1) perm:I TreeEnsemble(1) aggregate_function:i
leaf_targetids:I leaf_weights:t membership_values:t n_targets:i nodes_falseleafs:I
nodes_falsenodeids:I nodes_featureids:I nodes_hitrates:t nodes_missing_value_tracks_true:I
nodes_modes:t nodes_splits:t nodes_trueleafs:I nodes_truenodeids:I post_transform:i tree_roots:I
TreeEnsembleClassifier(1) base_values:F base_values_as_tensor:t>2 class_ids:I class_nodeids:I
class_treeids:I class_weights:F class_weights_as_tensor:t>2 classlabels_int64s:I
classlabels_strings:S nodes_falsenodeids:I nodes_featureids:I nodes_hitrates:F
nodes_hitrates_as_tensor:t>2 nodes_missing_value_tracks_true:I nodes_modes:S nodes_nodeids:I
nodes_treeids:I nodes_truenodeids:I nodes_values:F nodes_values_as_tensor:t>2 post_transform:s
TreeEnsembleRegressor(1) aggregate_function:s base_values:F base_values_as_tensor:t>2 n_targets:i
nodes_falsenodeids:I nodes_featureids:I nodes_hitrates:F nodes_hitrates_as_tensor:t>2
nodes_missing_value_tracks_true:I nodes_modes:S nodes_nodeids:I nodes_treeids:I nodes_truenodeids:I
nodes_values:F nodes_values_as_tensor:t>2 post_transform:s target_ids:I target_nodeids:I
target_treeids:I target_weights:F target_weights_as_tensor:t>2 Trilu(2) upper:i Unique(1) axis:i
sorted:i Unpack(2) axis:i bits:i group_size:i radix:i Unsqueeze(2) axes:I<13 Upsample(2)
height_scale:f<7 mode:s scales:F>6<9 width_scale:f<7 Where(3) Xor(2) axis:i<7 broadcast:i<7
ZipMap(1) classlabels_int64s:I classlabels_strings:S
)table";

struct Parameter {
  std::string kinds;
  int after;
  int before;
};

Parameter parse_parameter(const std::string& text) {
  const auto bound = [&](char mark, int otherwise) {
    const size_t at = text.find(mark);
    return at != std::string::npos ? std::stoi(text.substr(at + 1)) : otherwise;
  };
  return {text.substr(0, text.find_first_of("<>")), bound('>', 0), bound('<', INT_MAX)};
}

struct Signature {
  size_t max_inputs;
  std::map<std::string, Parameter, std::less<>> attributes;
};

const Signature* find_signature(const proto::Node& node) {
  static const auto all = [] {
    std::map<std::string, Signature> signatures;
    std::istringstream words(kSignatures);
    Signature* last = nullptr;
    for (std::string word; words >> word;) {
      const size_t mark = word.find_first_of("(:");
      const std::string rest = word.substr(mark + 1);
      if (word[mark] == '(') {
        last = &(signatures[word.substr(0, mark)] = {rest[0] == '*' ? SIZE_MAX : std::stoul(rest)});
      } else if (last != nullptr) {
        last->attributes[word.substr(0, mark)] = parse_parameter(rest);
      }
    }
    return signatures;
  }();
  const auto found = all.find(node.op_type);
  const bool is_standard = node.domain.empty() || node.domain == "ai.onnx.ml";
  return is_standard && found != all.end() ? &found->second : nullptr;
}

// Integers serve as floats, and an empty list as one of anything.
void convert(proto::Attribute& value, std::string_view kinds) {
  if (const auto* number = std::get_if<int64_t>(&value); number != nullptr && kinds == "f")
    value = static_cast<float>(*number);
  const auto* numbers = std::get_if<Sizes>(&value);
  if (numbers == nullptr) return;
  if (kinds == "F") {
    value = std::vector<float>(numbers->begin(), numbers->end());
  } else if (kinds == "S" && numbers->empty()) {
    value = std::vector<std::string>();
  }
}

}  // namespace

void conform_to_signature(proto::Node& node, int opset) {
  const Signature* signature = find_signature(node);
  if (signature == nullptr) return;
  if (node.inputs.size() > signature->max_inputs)
    fail("it has {} inputs, but takes at most {}", node.inputs.size(), signature->max_inputs);
  for (auto& [name, value] : node.attributes) {
    if (const auto found = signature->attributes.find(name); found != signature->attributes.end()) {
      const auto& [kinds, after, before] = found->second;
      if (opset <= after) fail("it has attribute \"{}\" only from opset {}", name, after + 1);
      if (opset >= before) fail("it has attribute \"{}\" only before opset {}", name, before);
      convert(value, kinds);
      continue;
    }
    std::vector<std::string_view> names;
    names.reserve(signature->attributes.size());
    for (const auto& entry : signature->attributes) names.push_back(entry.first);
    fail("it has no attribute \"{}\"{}", name,
         names.empty() ? "" : "; the nearest names are " + nearest(name, names));
  }
}

}  // namespace kiln::onnx
