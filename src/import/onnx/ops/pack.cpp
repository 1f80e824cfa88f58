#include <bit>

#include "compose/bits.h"
#include "compose/indexing.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

// Quantised values are the digits of numbers, which lie end to end in the words.
struct Packing {
  int64_t radix;
  Sizes place_values;  // of the digits of one number
  int width;           // of a number, in bits

  int64_t digits() const { return std::ssize(place_values); }
  Dim words_for(const Dim& quants, DType word) const {
    return ceil_div(ceil_div(quants, digits()) * width, bit_width(word));
  }
};

Packing read_packing(const Node& node) {
  if (node.has("bits")) {
    if (node.has("radix") || node.has("group_size"))
      fail("give either bits, or radix and group_size");
    const int64_t bits = node.integer("bits");
    if (bits < 1 || bits > 8) fail("bits is {}, but must lie between 1 and 8", bits);
    return {int64_t{1} << bits, {1}, static_cast<int>(bits)};
  }
  const int64_t radix = node.integer("radix");
  const int64_t digits = node.integer("group_size");
  if (radix < 2 || radix > 256) fail("radix is {}, but must lie between 2 and 256", radix);
  if (digits < 1) fail("group_size is {}, but must be positive", digits);
  Sizes place_values;
  int64_t next = 1;
  for (; std::ssize(place_values) < digits; next *= radix) {
    if (next > INT64_MAX / radix) fail("{} digits of radix {} do not fit 63 bits", digits, radix);
    place_values.push_back(next);
  }
  return {radix, place_values, static_cast<int>(std::bit_width(static_cast<uint64_t>(next - 1)))};
}

DType word_type(DType dtype) {
  if (dtype != DType::U8 && dtype != DType::U32)
    fail("words must be u8 or u32, not {}", name(dtype));
  return dtype;
}

// For `shape` with an axis of digits after `axis`.
Value place_values(Builder& b, const Packing& packing, const Shape& shape, int axis) {
  const Tensor values = Tensor::from_integers(DType::U64, {packing.digits()}, packing.place_values);
  return place_at(b, b.constant(values), axis + 1, static_cast<int>(shape.size()) + 1);
}

Value pack(const Node& node, Builder& b) {
  const Packing packing = read_packing(node);
  const DType word =
      word_type(node.has("output_type") ? to_dtype(node.integer("output_type")) : DType::U8);
  const Expr quants(b, node.input(0));
  const int axis = node.axis("axis", -1);
  Shape numbers = quants.shape();
  numbers[axis] = ceil_div(quants.dim(axis), packing.digits());
  Shape split = numbers;
  split.insert(split.begin() + axis + 1, packing.digits());

  const Shape none(quants.rank(), 0);
  Shape missing = none;
  missing[axis] = numbers[axis] * packing.digits() - quants.dim(axis);
  const Expr digits = Expr(b, b.pad(quants, none, missing, quants.like(0))).reshape(split);
  const Expr terms = digits.cast(DType::U64) * place_values(b, packing, numbers, axis);
  return regroup_bits(sum(terms, {axis + 1}).reshape(numbers), axis, packing.width, bit_width(word),
                      packing.words_for(quants.dim(axis), word))
      .cast(word);
}

Value unpack(const Node& node, Builder& b) {
  const Packing packing = read_packing(node);
  const Expr words(b, node.input(0));
  const DType word = word_type(words.dtype());
  const int axis = node.axis("axis", -1);
  const Dim given = only_element_of(b, node.input(1));
  b.require(at_least(given, 0), "count {} is negative", {given});
  const Dim count = max(given, 0);
  const Dim needed = packing.words_for(count, word);
  b.require(equal(words.dim(axis), needed), "{} codes take {} words, but there are {}",
            {count, needed, words.dim(axis)});

  const Expr numbers =
      regroup_bits(words, axis, bit_width(word), packing.width, ceil_div(count, packing.digits()));
  if (packing.digits() == 1) return numbers.cast(DType::U8);
  const Expr shifted =
      Expr(b, unsqueeze(b, numbers, {axis + 1})) / place_values(b, packing, numbers.shape(), axis);
  Shape padded = numbers.shape();
  padded[axis] *= packing.digits();
  return b.slice((shifted % Dim(packing.radix)).cast(DType::U8).reshape(padded), axis, 0, count);
}

}  // namespace

Operators pack_operators() {
  return {
      {"Pack", 29, pack},
      {"Unpack", 29, unpack},
  };
}

}  // namespace kiln::onnx
