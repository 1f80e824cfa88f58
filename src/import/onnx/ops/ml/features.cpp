#include <cmath>

#include "compose/indexing.h"
#include "compose/math.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/ops/ml/common.h"
#include "import/onnx/registry.h"

// What prepares features for a model.
namespace kiln::onnx {
namespace {

using namespace ml;

// `values` are one for all features or one for each, and features lie along the last axis.
Value per_feature(Builder& b, std::string_view name, Value values, Value x) {
  if (values.dim(0) == 1) return b.reshape(values, {});
  if (x.rank() == 0) fail("the input is a scalar, but \"{}\" has several values", name);
  const int axis = x.rank() - 1;
  b.require(equal(x.dim(axis), values.dim(0)),
            format("the input has {{}} features, but \"{}\" has {{}} values", name),
            {x.dim(axis), values.dim(0)});
  return values;
}

Value scaler(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const DType dtype = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const auto values = [&](std::string_view name) {
    return b.cast(per_feature(b, name, real_vector(node, b, name), x), dtype);
  };
  Expr y(b, b.cast(x, dtype));
  if (has_reals(node, "offset")) y = y - values("offset");
  if (has_reals(node, "scale")) y = y * values("scale");
  return y.cast(DType::F32);
}

enum class Norm : uint8_t { Max, L1, L2 };

Value normalizer(const Node& node, Builder& b) {
  const Expr x = samples(node, b);
  const auto kind =
      node.choice<Norm>("norm", {{"MAX", Norm::Max}, {"L1", Norm::L1}, {"L2", Norm::L2}});
  const Expr norm = kind == Norm::Max  ? x.reduce(Reduction::Max, {1})
                    : kind == Norm::L1 ? sum(abs(x), {1})
                                       : euclidean_norm(x, {1});
  return select(equal(norm, 0), x, x / norm).reshape(node.input(0).shape());
}

Value binarizer(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  return (as_real(x) > node.real("threshold", 0)).cast(x.dtype());
}

Value imputer(const Node& node, Builder& b) {
  const Expr x(b, node.input(0));
  const auto imputed = [&](const Expr& is_missing, std::string_view name, Value values) {
    return select(is_missing, b.cast(per_feature(b, name, values, x), x.dtype()), x);
  };
  if (is_float(x.dtype())) {
    const double missing = node.real("replaced_value_float", 0);
    return imputed(std::isnan(missing) ? is_nan(x) : equal(x, missing), "imputed_value_floats",
                   real_vector(node, b, "imputed_value_floats"));
  }
  const Tensor missing =
      Tensor::from_integers(DType::I64, {}, {node.integer("replaced_value_int64", 0)});
  return imputed(equal(x.cast(DType::I64), b.constant(missing)), "imputed_value_int64s",
                 b.constant(integer_vector(node.integers("imputed_value_int64s"))));
}

// A vector gives a matrix of one row.
Value array_feature_extractor(const Node& node, Builder& b) {
  Value x = node.input(0);
  if (x.rank() == 0) fail("the input is a scalar");
  if (x.rank() == 1) x = unsqueeze(b, x, {0});
  return take(b, x, as_vector(b, node.input(1)), x.rank() - 1);
}

// Each input is cut, or padded with zeros, to its given width.
Value feature_vectorizer(const Node& node, Builder& b) {
  const Values inputs = node.inputs();
  const Sizes widths = node.integers("inputdimensions");
  if (widths.size() != inputs.size()) {
    fail(R"(there are {} inputs, but {} "inputdimensions")", inputs.size(), widths.size());
  }
  require_non_negative(b, "inputdimensions", to_shape(widths));
  Values parts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value x = b.cast(flatten(b, inputs[i], inputs[i].rank() > 1 ? 1 : 0), DType::F32);
    parts.push_back(pad_or_crop(b, x, {0, 0}, {0, widths[i] - x.dim(1)}, Border::Constant,
                                b.scalar(DType::F32, 0)));
  }
  return b.concat(parts, 1);
}

// scikit-learn's neighbours and Gaussian processes may be exported with it.
Value c_dist(const Node& node, Builder& b) {
  if (node.input(0).rank() != 2 || node.input(1).rank() != 2) fail("the inputs must be matrices");
  const Expr squares = squared_distances({b, node.input(0)}, node.input(1));
  const bool takes_root =
      node.choice<bool>("metric", {{"sqeuclidean", false}, {"euclidean", true}});
  return takes_root ? sqrt(squares) : squares;
}

}  // namespace

Operators ml_feature_operators() {
  return {{"ArrayFeatureExtractor", 1, array_feature_extractor},
          {"Binarizer", 1, binarizer},
          {"FeatureVectorizer", 1, feature_vectorizer},
          {"Imputer", 1, imputer},
          {"Normalizer", 1, normalizer},
          {"Scaler", 1, scaler}};
}

Operators microsoft_distance_operators() { return {{"CDist", 1, c_dist}}; }

}  // namespace kiln::onnx
