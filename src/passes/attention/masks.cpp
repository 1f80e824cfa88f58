// Reads the masks of an Attention back from the arithmetic that exporters write for them.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "compose/attention.h"
#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/movement.h"
#include "passes/attention/attention.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

constexpr int kMaxDepth = 8;  // of the expressions that are looked into

Shape without_leading_ones(const Shape& shape) {
  return {std::ranges::find_if(shape, [](const Dim& size) { return size != 1; }), shape.end()};
}

// Whether the result of `node` is its operand, broadcast or with some last keys cut off.
bool keeps_positions(const Node& node) {
  if (node.inputs().size() != 1) return false;
  const Shape& from = node.input(0).shape();
  const Shape& to = node.output().shape();
  if (node.as<Reshape>()) return without_leading_ones(from) == without_leading_ones(to);
  if (node.as<Broadcast>()) {
    return std::ranges::equal(from, to,
                              [](const Dim& a, const Dim& b) { return a == b || a == 1; });
  }
  const auto* slice = node.as<Slice>();
  return slice != nullptr && slice->start == Shape(to.size(), 0) &&
         slice->step == Sizes(to.size(), 1) && !to.empty() && to.back() != 1 &&
         std::equal(from.begin(), from.end() - 1, to.begin());
}

Value behind_views(Value x) {
  while (x.node() != nullptr && keeps_positions(*x.node())) x = x.node()->input(0);
  return x;
}

bool varies_by_key(Value x) { return x.rank() > 0 && x.shape().back() != 1; }

// A tensor that has one of two values, as a Bool tensor says.
struct Choice {
  Value condition;  // null if it has only one
  Tensor values;    // where that is false, and where it is true
};

std::optional<Choice> as_choice(Value x, int depth = 0);

std::optional<Choice> choice_of_operands(const Node& node, int depth) {
  Value condition;
  Tensors operands;
  for (const Value input : node.inputs()) {
    const std::optional<Choice> choice = as_choice(input, depth + 1);
    if (!choice || (condition && choice->condition && choice->condition != condition))
      return std::nullopt;
    if (choice->condition) condition = choice->condition;
    operands.push_back(choice->values);
  }
  return Choice{condition, evaluated(node.op(), operands)};
}

std::optional<Choice> as_choice(Value x, int depth) {
  x = behind_views(x);
  const Tensor* constant = constant_of(x);
  if (const auto only = constant != nullptr ? uniform_element(*constant) : std::nullopt) {
    return Choice{{}, evaluated(Broadcast{{2}}, {only->reshaped({1})})};
  }
  if (depth < kMaxDepth && (x.made_by<Pointwise>() != nullptr || x.made_by<Cast>() != nullptr)) {
    if (std::optional<Choice> choice = choice_of_operands(*x.node(), depth)) return choice;
  }
  if (x.dtype() != DType::Bool) return std::nullopt;
  return Choice{x, Tensor::from_integers(DType::Bool, {2}, {0, 1})};
}

// slope * (the key's position) + constant + the terms, which are the same for all keys.
struct Linear {
  int64_t slope = 0;
  int64_t constant = 0;
  std::vector<std::pair<int64_t, Value>> terms;  // each with its sign

  // Tells whether `x` is of that form.
  bool add(int64_t sign, Value x, int depth = 0) {
    x = behind_views(x);
    if (x.dtype() != DType::I64 || depth == kMaxDepth) return false;
    if (!varies_by_key(x)) {
      terms.emplace_back(sign, x);
      return x.rank() < 3 || x.shape().end()[-3] == 1;  // and for all heads
    }
    if (x.made_by<Iota>() != nullptr || counts_up(x, sign)) {
      slope += sign;
      return true;
    }
    const Node* node = x.node();
    const bool subtracts = node != nullptr && rules::computes(*node, Fn::Sub);
    return (subtracts || (node != nullptr && rules::computes(*node, Fn::Add))) &&
           add(sign, node->input(0), depth + 1) &&
           add(subtracts ? -sign : sign, node->input(1), depth + 1);
  }

  // Whether `x` is a range that was folded. It notes where that starts.
  bool counts_up(Value x, int64_t sign) {
    const Tensor* tensor = constant_of(x);
    if (tensor == nullptr || tensor->count() == 0 || tensor->count() != tensor->sizes().back())
      return false;
    const std::vector<int64_t> numbers = tensor->integers();
    if (numbers[0] < -kMaxSize || numbers[0] > kMaxSize) return false;
    const auto skips = [](int64_t a, int64_t b) { return a + 1 != b; };
    if (std::ranges::adjacent_find(numbers, skips) != numbers.end()) return false;
    constant += sign * numbers[0];
    return true;
  }
};

// A key is seen where `condition` has the value `shows`, and otherwise its score is edited.
struct Mask {
  Value condition;
  bool shows;
  float fill;
  bool adds = false;

  // If a key is seen where some expression is negative.
  std::optional<Linear> as_comparison() const {
    const Node* node = condition.node();
    if (node == nullptr) return std::nullopt;
    const bool is_strict = rules::computes(*node, Fn::Less);
    if (!is_strict && !rules::computes(*node, Fn::LessEqual)) return std::nullopt;
    Linear x{.constant = is_strict == shows ? 0 : -1};
    const int64_t sign = shows ? 1 : -1;
    if (!x.add(sign, node->input(0)) || !x.add(-sign, node->input(1)) || std::abs(x.slope) != 1)
      return std::nullopt;
    return x;
  }
};

// Lists masks that together hide what `mask` hides.
void add_parts(const Mask& mask, std::vector<Mask>& parts, int depth = 0) {
  const Node* node = mask.condition.node();
  if (node == nullptr || !rules::computes(*node, mask.shows ? Fn::And : Fn::Or) || depth == 3) {
    return parts.push_back(mask);
  }
  for (const Value operand : node->inputs()) {
    const Choice choice = as_choice(operand).value();
    const std::vector<int64_t> values = choice.values.integers();
    if (values[0] == values[1]) {
      parts.push_back({operand, mask.shows, mask.fill});
    } else {
      add_parts({choice.condition, (values[1] != 0) == mask.shows, mask.fill}, parts, depth + 1);
    }
  }
}

// Nothing, unless `edit` only does one thing to the keys that some mask hides.
std::vector<Mask> masks_of(const ScoreEdit& edit) {
  const std::optional<Choice> choice = as_choice(edit.operand);
  if (!choice || !choice->condition || edit.adds) return {};
  const std::vector<double> values = choice->values.doubles();
  const bool shows = values[1] > values[0];
  const double shown = values[shows ? 1 : 0];
  const auto hidden = static_cast<float>(values[shows ? 0 : 1]);
  const bool is_mask = edit.operand.dtype() == DType::Bool;
  if (!(hidden < shown) || (!is_mask && shown != 0)) return {};
  // Parts of this one would each add their fill.
  if (!is_mask && std::isfinite(hidden)) return {{choice->condition, shows, hidden, /*adds=*/true}};
  std::vector<Mask> parts;
  add_parts({choice->condition, shows, is_mask ? edit.fill : hidden}, parts);
  return parts;
}

class MaskWriter {
 public:
  MaskWriter(Builder& b, AttentionCall& call) : b_(b), call_(call) {}

  void add_mask(const Mask& mask) const {
    Value x = with_four_axes(mask.condition);
    if (const Dim& keys = call_.key.dim(2); varies_by_key(x) && x.dim(3) != keys) {
      x = b_.add(Slice{Shape(4, 0), Sizes(4, 1), {x.dim(0), x.dim(1), x.dim(2), keys}}, {x});
    }
    call_.edits.push_back(
        {mask.shows ? x : rules::compute(b_, Fn::Not, {x}), mask.fill, mask.adds});
  }

  // position + rest < 0 ends at -rest, and rest - position < 0 starts at rest + 1.
  void add_range(const Linear& x) const {
    const bool is_end = x.slope > 0;
    Value bound = b_.constant(
        Tensor::from_integers(DType::I64, Sizes(4, 1), {is_end ? -x.constant : x.constant + 1}));
    for (const auto& [sign, term] : x.terms) {
      bound = rules::compute(b_, sign == x.slope ? Fn::Sub : Fn::Add,
                             {bound, clamped(with_four_axes(term))});
    }
    Value& held = is_end ? call_.ends : call_.starts;
    held = held ? rules::compute(b_, is_end ? Fn::Min : Fn::Max, {held, bound}) : bound;
  }

 private:
  // A limit of INT64_MAX stands for none, and must not wrap when it is added to.
  Value clamped(Value x) const {
    constexpr double kFar = 0x1p56;
    const Value low = rules::compute(b_, Fn::Min, {x, rules::scalar_like(b_, x, kFar)});
    return rules::compute(b_, Fn::Max, {low, rules::scalar_like(b_, x, -kFar)});
  }

  Value with_four_axes(Value x) const {
    const Shape shape = without_leading_ones(x.shape());
    return rules::reshaped(b_, x, joined(Shape(4 - shape.size(), 1), shape));
  }

  Builder& b_;
  AttentionCall& call_;
};

// A range applies last, so it cannot stand for a mask whose scores a later one could fill again.
bool stays_hidden(const std::vector<ScoreEdit>& edits, size_t index, const Mask& mask) {
  const auto may_refill = [](const ScoreEdit& edit) {
    return edit.operand.dtype() == DType::Bool && !edit.adds && std::isfinite(edit.fill);
  };
  return std::isinf(mask.fill) &&
         std::ranges::none_of(std::span(edits).subspan(index + 1), may_refill);
}

}  // namespace

Value simplify_masks(Node& node, Builder& b) {
  if (node.as<Attention>() == nullptr) return {};
  AttentionCall call = call_of(node);
  const std::vector<ScoreEdit> edits = std::exchange(call.edits, {});
  const MaskWriter writer(b, call);
  bool has_changed = false;
  for (size_t i = 0; i < edits.size(); ++i) {
    const std::vector<Mask> masks = masks_of(edits[i]);
    const auto range_of = [&](const Mask& mask) {
      return stays_hidden(edits, i, mask) ? mask.as_comparison() : std::nullopt;
    };
    const bool is_mask = edits[i].operand.dtype() == DType::Bool;
    if (masks.empty() || (is_mask && masks.size() == 1 && !range_of(masks[0]))) {
      call.edits.push_back(edits[i]);
      continue;
    }
    has_changed = true;
    for (const Mask& mask : masks) {
      const std::optional<Linear> range = range_of(mask);
      range ? writer.add_range(*range) : writer.add_mask(mask);
    }
  }
  return has_changed ? add_attention(b, call) : Value();
}

}  // namespace kiln
