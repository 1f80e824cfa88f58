#include "compose/reductions.h"
#include "passes/rules/match.h"
#include "passes/rules/rules.h"

namespace kiln::rules {
namespace {

// The 16-bit floats are widened around each operator.
Value before_widening(Value x) {
  const auto is_16_bits = [](Value v) { return is_float(v.dtype()) && size_of(v.dtype()) == 2; };
  while (x.made_by<Cast>() != nullptr) {
    const Value source = x.node()->input(0);
    const bool widens = is_16_bits(source) && x.dtype() == DType::F32;
    if (!widens && !(is_16_bits(x) && source.dtype() == DType::F32)) break;
    x = source;
  }
  return x;
}

// The node that makes the operand, if it computes `fn`.
const Node* operand(const Node& user, size_t index, Fn fn) {
  const Node* node = before_widening(user.input(index)).node();
  return node != nullptr && computes(*node, fn) ? node : nullptr;
}

const Node* operand(const Node& user, size_t index, Reduction reduction) {
  const Value x = before_widening(user.input(index));
  const auto* op = x.made_by<Reduce>();
  return op != nullptr && op->reduction == reduction ? x.node() : nullptr;
}

// log(sum(exp(x - max(x)))), as in a LogSoftmax that is spelled out, is 0 as it stands wherever one
// element is far ahead of the rest.
Value keep_small_log_probabilities(Node& node, Builder& b) {
  const Node* total = computes(node, Fn::Log) ? operand(node, 0, Reduction::Sum) : nullptr;
  const Node* power = total != nullptr ? operand(*total, 0, Fn::Exp) : nullptr;
  const Node* shift = power != nullptr ? operand(*power, 0, Fn::Sub) : nullptr;
  const Node* peak = shift != nullptr ? operand(*shift, 1, Reduction::Max) : nullptr;
  if (peak == nullptr) return {};
  const Axes& axes = total->as<Reduce>()->axes;
  if (peak->as<Reduce>()->axes != axes) return {};
  if (before_widening(peak->input(0)) != before_widening(shift->input(0))) return {};
  return log_sum_exp_of_shifted(widened({b, shift->output()}), axes).cast(node.output().dtype());
}

}  // namespace

Rules idioms() { return {keep_small_log_probabilities}; }

}  // namespace kiln::rules
