#pragma once

#include "compose/expr.h"
#include "import/onnx/node.h"
#include "import/onnx/ops/ml/list.h"

// What the models of ai.onnx.ml have in common. Scores are a matrix with a row for each sample.
namespace kiln::onnx::ml {

// Input 0 as [samples, features]. A vector is one sample.
Expr samples(const Node& node, Builder& b, DType dtype = DType::F32);

bool has_reals(const Node& node, std::string_view name);  // an empty list counts as none

// An attribute's list of floats, as a constant.
Value real_vector(const Node& node, Builder& b, std::string_view name);
Value real_vector(const Node& node, Builder& b, std::string_view name, int64_t count);
Value real_matrix(const Node& node, Builder& b, std::string_view name, int64_t rows);

// These give [rows of x, rows of y].
Expr dot_products(const Expr& x, Value y);
Expr squared_distances(const Expr& x, Value y);

// In the order of TreeEnsemble's codes.
enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

PostTransform post_transform(const Node& node);
Expr transformed(const Expr& scores, PostTransform transform);

// What the score of the second of two classes is, where that is all that a model works out.
enum class LoneScore : uint8_t { Probability, Margin };

Expr both_scores(const Expr& score, LoneScore kind, PostTransform transform);

class ClassLabels {
 public:
  explicit ClassLabels(const Node& node);

  int64_t count() const { return length_of(labels_); }
  Item of_best(const Expr& scores) const;  // the first, of equals
  Item second_if(const Expr& condition) const;

 private:
  Item at(const Expr& positions) const;

  List labels_;
};

}  // namespace kiln::onnx::ml
