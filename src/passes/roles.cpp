#include "passes/roles.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/block_matmul.h"
#include "ops/indexing.h"
#include "ops/integer_ops.h"
#include "ops/matmul.h"
#include "ops/pointwise.h"
#include "ops/weight_only_matmul.h"

namespace kiln {
namespace {

bool is_pointwise(const Node& node) {
  return node.as<Pointwise>() || node.as<Cast>() || node.as<Bitcast>() ||
         is_quantized_pointwise(node);
}

// Dequantising is done in the kernel of its one user, so that bytes are what passes between
// kernels.
bool is_prologue(const Node& node) {
  const Value result = node.output();
  if (!node.as<DequantizeBytes>() || result.is_output() || result.use_count() != 1) return false;
  const Node& user = *result.users()[0];
  return visits_once(user, std::ranges::find(user.inputs(), result) - user.inputs().begin());
}

}  // namespace

bool is_anchor(const Op& op) {
  return op.as<Conv>() || op.as<MatMul>() || op.as<Pool>() || op.as<IntegerProduct>() ||
         op.as<WeightOnlyMatMul>() || op.as<BlockMatMul>() || op.as<Attention>();
}

bool is_elementwise_input(const Node& node, size_t index) {
  return node.as<Gather>() ? index > 0 : is_pointwise(node) || node.as<Reduce>();
}

bool visits_once(const Node& user, size_t index) {
  return user.as<Reduce>() || (is_pointwise(user) && !user.as<DequantizeBytes>() &&
                               user.output().shape() == user.input(index).shape());
}

Role usual_role(const Node& node) {
  if (is_anchor(node.op())) return Role::Anchor;
  if (is_pointwise(node)) return is_prologue(node) ? Role::Prologue : Role::Pointwise;
  if (node.as<Gather>()) return Role::Lookup;
  return node.as<Reduce>() ? Role::Reduction : Role::Alone;
}

}  // namespace kiln
