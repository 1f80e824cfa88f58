#include "passes/rules/match.h"

#include <algorithm>
#include <cmath>

#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/movement.h"
#include "ops/quantize.h"

namespace kiln::rules {
namespace {

constexpr size_t kMaxVisited = 32;

}  // namespace

bool computes(const Node& node, Fn fn) {
  const auto* pointwise = node.as<Pointwise>();
  return pointwise != nullptr && pointwise->fn == fn;
}

bool is_elementwise(const Node& node) {
  return node.as<Pointwise>() != nullptr || node.as<Cast>() != nullptr ||
         node.as<Bitcast>() != nullptr || node.as<Quantize>() != nullptr ||
         node.as<Dequantize>() != nullptr;
}

std::optional<double> uniform_value(Value value) {
  const Tensor* tensor = constant_of(value);
  const std::optional<Tensor> element = tensor != nullptr ? uniform_element(*tensor) : std::nullopt;
  return element ? std::optional(element->doubles().front()) : std::nullopt;
}

std::optional<WithConstant> with_constant(const Node& node, Fn fn) {
  if (!computes(node, fn) || node.inputs().size() != 2) return std::nullopt;
  if (constant_of(node.input(1)) == nullptr) return std::nullopt;
  return WithConstant{node.input(0), node.input(1)};
}

std::optional<WithConstant> sole_use_with_constant(Value value, Fn fn) {
  if (value.node() == nullptr || value.use_count() != 1) return std::nullopt;
  return with_constant(*value.node(), fn);
}

const Node* made_with(Value x, Fn fn, size_t uses) {
  return x.node() != nullptr && computes(*x.node(), fn) && x.use_count() == uses ? x.node()
                                                                                 : nullptr;
}

bool reduces_rows(Value x, Reduction reduction) {
  const auto* op = x.made_by<Reduce>();
  return op != nullptr && op->reduction == reduction && op->axes == Axes{x.rank() - 1} &&
         x.use_count() == 1;
}

std::optional<Scaled> as_scaled(Value x) {
  for (const Fn fn : {Fn::Mul, Fn::Div}) {
    const auto scaled = x.node() != nullptr ? with_constant(*x.node(), fn) : std::nullopt;
    const std::optional<double> factor = scaled ? scalar_of(scaled->constant) : std::nullopt;
    if (scaled && factor && std::isnormal(*factor)) {
      return Scaled{scaled->operand, fn == Fn::Mul ? *factor : 1 / *factor};
    }
  }
  return std::nullopt;
}

bool spans(const Shape& shape, const Shape& other) {
  return std::equal(shape.begin(), shape.end(), other.begin(), other.end(),
                    [](const Dim& own, const Dim& theirs) { return own != 1 || theirs == 1; });
}

bool one_spans_other(Value a, Value b) {
  return spans(a.shape(), b.shape()) || spans(b.shape(), a.shape());
}

bool keeps_order(const Shape& shape, const Axes& permutation) {
  Axes moved = permutation;
  std::erase_if(moved, [&](int axis) { return shape[axis] == 1; });
  return std::is_sorted(moved.begin(), moved.end());
}

bool is_near(Node& start, const std::function<Nodes(const Node&)>& neighbours,
             const std::function<bool(const Node&)>& is_goal) {
  Nodes found = {&start};
  for (size_t next = 0; next < found.size(); ++next) {
    if (is_goal(*found[next])) return true;
    if (found.size() >= kMaxVisited) continue;
    for (Node* node : neighbours(*found[next])) {
      if (std::find(found.begin(), found.end(), node) == found.end()) found.push_back(node);
    }
  }
  return false;
}

Nodes some_users(const Node& node) {
  const Nodes& users = node.output().users();
  return {users.begin(), users.begin() + std::min<ptrdiff_t>(std::ssize(users), kMaxVisited)};
}

Value compute(Builder& b, Fn fn, const Values& operands) { return b.add(Pointwise{fn}, operands); }

Value reshaped(Builder& b, Value x, const Shape& shape) {
  return x.shape() == shape ? x : b.add(Reshape{shape}, {x});
}

Value scalar_like(Builder& b, Value x, double value) {
  return b.constant(Tensor::from_doubles(x.dtype(), Sizes(x.rank(), 1), {value}));
}

}  // namespace kiln::rules
