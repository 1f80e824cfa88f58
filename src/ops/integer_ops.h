#pragma once

#include <optional>

#include "ir/graph.h"
#include "ops/window.h"

// Primitives on 8-bit values, for a target that computes on them.
namespace kiln {

inline bool is_byte(DType dtype) { return dtype == DType::I8 || dtype == DType::U8; }

// A Conv, or else a MatMul, of operands less their zero points. It is summed exactly, in i32.
// Inputs: the left quantised values, the right quantised values, and a scalar zero point for each,
// in the type of its quantised values. Constant right quantised values may instead be centred
// already, as i8 or i16, and have none.
struct IntegerProduct {
  std::optional<Conv> conv;
  DType result;  // I32, or F32 for that sum rounded

  static constexpr std::string_view kName = "integer_product";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Quantize, after its division. Inputs: f32 steps, and a zero point.
struct QuantizeSteps {
  bool may_be_nan;

  static constexpr std::string_view kName = "to_codes";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Dequantize, as one node that stays whole.
struct DequantizeBytes {
  static constexpr std::string_view kName = "from_codes";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

// Any function from bytes to bytes.
struct Table {
  static constexpr int64_t kEntries = 256;
  Tensor entries;  // by the bits of the input

  static constexpr std::string_view kName = "table";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

bool is_quantized_pointwise(const Node& node);  // one of the last three
const Conv* conv_of(const Node& node);          // of a Conv or an IntegerProduct, or null
bool slides(const Node& node);                  // a convolution or a pool

}  // namespace kiln
