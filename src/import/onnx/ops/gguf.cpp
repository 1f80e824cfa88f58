// DequantizePacked: the block formats of GGUF files.

#include <algorithm>

#include "compose/bits.h"
#include "compose/indexing.h"
#include "compose/quantization.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/registry.h"

namespace kiln::onnx {
namespace {

using enum DType;

// Reads fields from a matrix of bytes. It, and every field, has one row for each block.
class Blocks {
 public:
  explicit Blocks(const Expr& bytes) : bytes_(bytes) {}

  Expr bytes(int offset, int count) const {
    return {bytes_.builder(), bytes_.builder().slice(bytes_, 1, offset, count)};
  }
  Expr signed_bytes(int offset, int count) const { return bitcast(bytes(offset, count), I8); }
  // As split_bytes() reads them.
  Expr quants(int offset, int count, int width, int run) const {
    return split_bytes(bytes(offset, count), width, run);
  }
  Expr f16(int offset) const { return bitcast(number(offset, U16), F16).cast(F32); }
  Expr f32(int offset) const { return bitcast(number(offset, U32), F32); }

 private:
  Expr number(int offset, DType dtype) const {
    Expr result = bytes(offset, 1).cast(dtype);
    for (int i = 1; i < size_of(dtype); ++i) {
      result = result | shift_left(bytes(offset + i, 1).cast(dtype), 8 * i);
    }
    return result;
  }

  Expr bytes_;
};

Expr beside(const Expr& first, const Expr& second) {
  return {first.builder(), first.builder().concat({first, second}, 1)};
}

Expr look_up(const Sizes& table, const Expr& quants) {
  Builder& b = quants.builder();
  return {b, take(b, b.constant(Tensor::from_integers(I8, {std::ssize(table)}, table)),
                  quants.cast(I32), 0)};
}

Expr by_part(const Expr& x) { return x.reshape({x.dim(0), x.dim(1), 1}); }

// (quants - zero_point) * scales. A block has as many equal parts as it has scales.
Expr scaled(const Expr& quants, const Expr& scales, int zero_point = 0) {
  const Expr parts =
      quants.reshape({quants.dim(0), scales.dim(1), floor_div(quants.dim(1), scales.dim(1))});
  return dequantize(parts, {by_part(scales), quants.like(zero_point)});
}

Expr four_bits(const Blocks& x, int offset) { return x.quants(offset, 16, 4, 16); }
Expr five_bits(const Blocks& x, int offset) {
  return four_bits(x, offset + 4) | x.quants(offset, 4, 1, 1) * 16;
}

Expr nonlinear(const Expr& quants) {
  return look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                 quants);
}

// Twice the value of each F4E2M1.
Expr doubled_fp4(const Expr& quants) {
  return look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, quants);
}

Expr q2_k(const Blocks& x) {
  const Expr factors = x.bytes(0, 16);
  return scaled(x.quants(16, 64, 2, 32), x.f16(80) * (factors & 15).cast(F32)) -
         by_part(x.f16(82) * shift_right(factors, 4).cast(F32));
}

Expr q3_k(const Blocks& x) {
  const Expr factors = x.quants(96, 8, 4, 8) | x.quants(104, 4, 2, 4) * 16;
  return scaled(x.quants(32, 64, 2, 32) | x.quants(0, 32, 1, 32) * 4,
                x.f16(108) * (factors.cast(F32) - 32), 4);
}

// Q4_K and Q5_K have eight 6-bit scales and as many offsets. The last four of each are in pieces.
Expr with_six_bit_factors(const Blocks& x, const Expr& quants) {
  const auto factors = [&](int offset, int shift) {
    const Expr whole = x.bytes(offset, 4);
    const Expr pieced = (shift_right(x.bytes(12, 4), shift) & 15) | shift_right(whole, 6) * 16;
    return beside(whole & 63, pieced).cast(F32);
  };
  return scaled(quants, x.f16(0) * factors(4, 0)) - by_part(x.f16(2) * factors(8, 4));
}

Expr q4_k(const Blocks& x) { return with_six_bit_factors(x, x.quants(16, 128, 4, 32)); }

Expr q5_k(const Blocks& x) {
  return with_six_bit_factors(x, x.quants(48, 128, 4, 32) | x.quants(16, 32, 1, 32) * 16);
}

Expr q6_k(const Blocks& x) {
  return scaled(x.quants(0, 128, 4, 64) | x.quants(128, 64, 2, 32) * 16,
                x.f16(208) * x.signed_bytes(192, 16).cast(F32), 32);
}

Expr iq4_xs(const Blocks& x) {
  const Expr factors = x.quants(4, 4, 4, 1) | x.quants(2, 2, 2, 1) * 16;
  return scaled(nonlinear(x.quants(8, 128, 4, 16)), x.f16(0) * (factors.cast(F32) - 32));
}

// Each byte is a fraction of 256, and its digits in base 3 are the quantised values.
Expr tq1_0(const Blocks& x) {
  const auto digits = [&](int offset, int count, int per_byte) {
    Expr fraction = x.bytes(offset, count);
    Values planes;
    for (int i = 0; i < per_byte; ++i, fraction = fraction * 3) {
      planes.push_back(shift_right(fraction.cast(U16) * 3, 8).cast(U8));
    }
    return Expr(fraction.builder(), fraction.builder().concat(planes, 1));
  };
  return scaled(beside(beside(digits(0, 32, 5), digits(32, 16, 5)), digits(48, 4, 4)), x.f16(52),
                1);
}

// The scale is half an F8E8M0 that has no NaN.
Expr mxfp4(const Blocks& x) {
  const Expr exponent = x.bytes(0, 1).cast(U32);
  const Expr bits = select(exponent < 2, (exponent + 1) * (1 << 21), shift_left(exponent - 1, 23));
  return scaled(doubled_fp4(four_bits(x, 1)), bitcast(bits, F32));
}

// The scales are half the magnitude of an F8E4M3FN, whose NaN is 0, or 480 with the sign bit set.
Expr nvfp4(const Blocks& x) {
  const Expr bits = x.bytes(0, 4);
  const Expr finite = bitcast(bits & 127, F8E4M3FN).cast(F32);
  const Expr scales = select(equal(bits, 127), 0, select(equal(bits, 255), 480, finite));
  return scaled(doubled_fp4(x.quants(4, 32, 4, 8)), scales * 0.5);
}

struct Format {
  std::string_view name;
  int elements;  // of one block
  int bytes;
  Expr (*decode)(const Blocks&);
};

// The formats that need a codebook of hundreds of entries (IQ1, IQ2 and IQ3) are left out.
using X = const Blocks&;
constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, [](X x) { return scaled(x.quants(2, 16, 1, 1) * 2, x.f16(0), 1); }},
    {"gguf:q2_0", 64, 18, [](X x) { return scaled(x.quants(2, 16, 2, 1), x.f16(0), 1); }},
    {"gguf:q4_0", 32, 18, [](X x) { return scaled(four_bits(x, 2), x.f16(0), 8); }},
    {"gguf:q4_1", 32, 20,
     [](X x) { return scaled(four_bits(x, 4), x.f16(0)) + by_part(x.f16(2)); }},
    {"gguf:q5_0", 32, 22, [](X x) { return scaled(five_bits(x, 2), x.f16(0), 16); }},
    {"gguf:q5_1", 32, 24,
     [](X x) { return scaled(five_bits(x, 4), x.f16(0)) + by_part(x.f16(2)); }},
    {"gguf:q8_0", 32, 34, [](X x) { return scaled(x.signed_bytes(2, 32), x.f16(0)); }},
    {"gguf:q8_1", 32, 36, [](X x) { return scaled(x.signed_bytes(4, 32), x.f16(0)); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},
    {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](X x) { return scaled(x.signed_bytes(4, 256), x.f32(0)); }},
    {"gguf:iq4_nl", 32, 18, [](X x) { return scaled(nonlinear(four_bits(x, 2)), x.f16(0)); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](X x) { return scaled(x.quants(0, 64, 2, 32), x.f16(64), 1); }},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
};

const Format& find_format(const std::string& name) {
  const auto* found = std::ranges::find(kFormats, name, &Format::name);
  if (found == std::end(kFormats)) {
    fail("format \"{}\" is not supported; these are: {}", name,
         join(kFormats, [](const Format& known) { return known.name; }));
  }
  return *found;
}

Value dequantize_packed(const Node& node, Builder& b) {
  const Format& layout = find_format(node.text("format"));
  const Shape shape = to_shape(node.integers("shape"));
  require_non_negative(b, "shape", shape);
  if (shape.empty() || floor_mod(shape.back(), layout.elements) != 0) {
    fail("shape {} must end in a multiple of {}", to_string(shape), layout.elements);
  }
  const Expr bytes(b, node.input(0));
  if (bytes.dtype() != U8) fail("the blocks must be u8, but are {}", name(bytes.dtype()));
  const Dim blocks = floor_div(element_count(shape), layout.elements);
  require_shape(b, format("\"{}\"", node.input_name(0)), bytes, {blocks * layout.bytes});
  const Expr values = layout.decode(Blocks(bytes.reshape({blocks, layout.bytes})));
  return values.cast(node.has("output_dtype") ? to_dtype(node.integer("output_dtype")) : F32)
      .reshape(shape);
}

}  // namespace

Operators gguf_operators() { return {{"DequantizePacked", 29, dequantize_packed}}; }

}  // namespace kiln::onnx
