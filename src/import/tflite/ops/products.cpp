#include "compose/linear.h"
#include "compose/quantization.h"
#include "compose/shapes.h"
#include "import/tflite/ops/layer.h"
#include "import/tflite/registry.h"

namespace kiln::tflite {
namespace {

// With fewer, reading the weights takes all the time, and quantising the rows would only add error.
constexpr int64_t kRowsWorthQuantizing = 8;

// Each row is rounded to i8 on a scale of its own, for the integer kernels.
Value with_rows_quantized(const Expr& rows) {
  const Expr peak = abs(rows).reduce(Reduction::Max, {1});
  const Quantization q{select(equal(peak, 0), 1, peak / 127), rows.builder().scalar(DType::I8, 0)};
  return dequantize(quantize(rows, q), q);
}

Value fully_connected(const Node& node, Builder& b) {
  const Value x = node.input(0);
  const Value weights = node.input_of_rank(1, 2);
  Value rows = reshape_inferring(b, x, {-1, weights.dim(1)});
  if (has_dynamic_range(node) && rows.dim(0).lower() >= kRowsWorthQuantizing)
    rows = with_rows_quantized({b, rows});
  const Value y = add_bias(node, {b, b.matmul(rows, transpose_matrices(b, weights))}, 1);
  if (!node.flag("keep_num_dims")) return y;
  return b.reshape(y, joined(sizes_between(x, 0, x.rank() - 1), {weights.dim(0)}));
}

}  // namespace

Operators product_operators() {
  using namespace option;
  return {
      {"BATCH_MATMUL", TensorFlow{"BatchMatMulV2"}, {flag("adj_x"), flag("adj_y")}},
      {"FULLY_CONNECTED",
       fully_connected,
       {activation(), one_of("weights_format", {"DEFAULT"}), flag("keep_num_dims")}},
  };
}

}  // namespace kiln::tflite
