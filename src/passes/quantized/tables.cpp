#include <numeric>
#include <unordered_map>

#include "ops/constant.h"
#include "ops/constant_ops.h"
#include "ops/integer_ops.h"
#include "ops/quantize.h"
#include "passes/quantized/quantized.h"
#include "passes/rules/match.h"

namespace kiln {
namespace {

constexpr int kMaxValues = 64;

Tensor every_byte(DType dtype) {
  Tensor quants(dtype, {Table::kEntries});
  std::iota(quants.mutable_data<uint8_t>(), quants.mutable_data<uint8_t>() + Table::kEntries, 0);
  return quants;
}

// Evaluates values that depend only on scalar constants and one tensor of quantised values, for
// every byte.
class Tabulator {
 public:
  Value source() const { return source_; }

  // Null for any other value.
  const Tensor* entries(Value value) {
    if (!known_.contains(value)) {
      const std::optional<Tensor> found = ++visited_ <= kMaxValues ? compute(value) : std::nullopt;
      if (!found) return nullptr;
      known_[value] = *found;
    }
    return &known_[value];
  }

  std::optional<Tensor> apply(const Node& node) {
    Tensors operands;
    for (const Value input : node.inputs()) {
      const Tensor* operand = entries(input);
      if (operand == nullptr) return std::nullopt;
      operands.push_back(*operand);
    }
    return evaluated(node.op(), operands);
  }

 private:
  std::optional<Tensor> compute(Value value) {
    if (scalar_of(value)) return constant_of(value)->reshaped({1});
    if (value.made_by<Table>()) return apply(*value.node());
    if (is_byte(value.dtype())) {
      if (source_) return std::nullopt;
      source_ = value;
      return every_byte(value.dtype());
    }
    if (value.node() == nullptr || !rules::is_elementwise(*value.node())) return std::nullopt;
    return apply(*value.node());
  }

  std::unordered_map<Value, Tensor> known_;
  Value source_;
  int visited_ = 0;
};

}  // namespace

Value tabulate(Node& node, Builder& b) {
  if (!node.as<Quantize>() || !is_byte(node.output().dtype())) return {};
  Tabulator tabulator;
  const std::optional<Tensor> entries = tabulator.apply(node);
  const Value source = tabulator.source();
  if (!entries || !source) return {};
  return same_bits(*entries, every_byte(source.dtype())) ? source
                                                         : b.add(Table{*entries}, {source});
}

}  // namespace kiln
