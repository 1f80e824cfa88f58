// GatherBlockQuantized: an embedding table that stays quantised.
#include <utility>

#include "compose/bits.h"
#include "compose/block_weights.h"
#include "compose/indexing.h"
#include "compose/quantization.h"
#include "compose/shapes.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"

namespace kiln::onnx {
namespace {

class QuantizedTable {
 public:
  QuantizedTable(const Node& node, Builder& b)
      : node_(node),
        b_(b),
        data_(node.input(0)),
        gathered_(node.axis("gather_axis", 0)),
        quantized_(node.axis("quantize_axis", 1)),
        bits_(read_bits()),
        shape_(unpacked_shape()),
        block_(read_block()) {
    const auto refuse = [&](std::string_view what, size_t index, std::string_view wanted) {
      fail("the {} must be {}, but are {}", what, wanted, name(node.input(index).dtype()));
    };
    if (!is_integer(node.input(1).dtype())) refuse("indices", 1, "integers");
    if (!is_float(node.input(2).dtype())) refuse("scales", 2, "floats");
    if (node.has_input(3) && node.input(3).dtype() != data_.dtype())
      refuse("zero points", 3, name(data_.dtype()));
    if (bits_ < 8 && gathered_ == data_.rank() - 1)
      fail("it cannot gather along the axis that is packed");
  }

  // An index that is out of range gives zeros.
  Value gather(const Expr& given) const {
    const Dim& count = shape_[gathered_];
    if (count == 0) {
      Shape shape = shape_;
      shape.insert(shape.erase(shape.begin() + gathered_), given.shape().begin(),
                   given.shape().end());
      return fill(b_, b_.scalar(node_.input(2).dtype(), 0), shape);
    }
    const Expr wrapped = select(given < 0, given + count, given);
    const Expr index = clamp(wrapped, 0, count - 1);
    const Expr quants = split_bytes(rows(data_, index, grouped_words), bits_);
    const Expr real =
        dequantize(quants, {stretched(scales(index), index), stretched(zero_points(index), index)});
    return select(place_at(b_, equal(index, wrapped), gathered_, real.rank()), real, 0)
        .cast(node_.input(2).dtype());
  }

 private:
  // That of the values in a byte of the data.
  int read_bits() const {
    const int64_t bits = data_.dtype() == DType::U8 ? node_.integer("bits", 4) : 8;
    if (bits != 2 && bits != 4 && bits != 8) fail("bits is {}, but must be 2, 4 or 8", bits);
    return static_cast<int>(bits);
  }

  Shape unpacked_shape() const {
    Shape shape = data_.shape();
    shape.back() *= 8 / bits_;
    return shape;
  }

  Dim read_block() const {
    const int64_t block = node_.integer("block_size", 128);
    if (block < 0 || block > kMaxSize) fail("block_size cannot be {}", block);
    return block == 0 ? max(shape_[quantized_], 1) : block;
  }

  Shape blocks_shape() const {
    Shape shape = shape_;
    shape[quantized_] = ceil_div(shape[quantized_], block_);
    return shape;
  }

  // The head of a language model may multiply by the same table.
  bool is_like_weights() const {
    return data_.dtype() == DType::U8 && bits_ >= 4 && data_.rank() == 2 && gathered_ == 0 &&
           quantized_ == 1 && constant_of(data_) != nullptr &&
           constant_of(node_.input(2)) != nullptr && size_of(node_.input(2).dtype()) <= 4 &&
           element_count(shape_) != 0 && floor_mod(data_.dim(1), BlockMatMul::kWordBytes) == 0 &&
           node_.input(2).shape() == blocks_shape();
  }

  Expr rows(Value table, const Expr& index, Value (*grouped)(Builder&, Value)) const {
    return is_like_weights() ? take_grouped(index, grouped(b_, table))
                             : Expr(b_, take(b_, table, index, gathered_));
  }

  Expr block_of(const Expr& index) const {
    return gathered_ == quantized_ ? index / block_ : index;
  }

  Value scales(const Expr& index) const {
    return rows(b_.broadcast(node_.input(2), blocks_shape()), block_of(index), grouped_scales);
  }

  Value zero_points(const Expr& index) const {
    if (!node_.has_input(3))
      return b_.scalar(data_.dtype(), data_.dtype() == DType::U8 ? 1 << (bits_ - 1) : 0);
    Shape packed = blocks_shape();
    const Dim count = std::exchange(packed.back(), ceil_div(packed.back(), 8 / bits_));
    require_shape(b_, "the zero points", node_.input(3), packed);
    const Expr x = split_bytes({b_, take(b_, node_.input(3), block_of(index), gathered_)}, bits_);
    return bits_ < 8 ? b_.slice(x, x.rank() - 1, 0, count) : x;
  }

  // From an element for each block to one for each value.
  Value stretched(Value x, const Expr& index) const {
    if (x.rank() == 0 || gathered_ == quantized_) return x;
    const int axis = quantized_ + (quantized_ > gathered_ ? index.rank() - 1 : 0);
    return take(b_, x, positions(b_, shape_[quantized_], 0, 1) / block_, axis);
  }

  const Node& node_;
  Builder& b_;
  Value data_;
  int gathered_;  // these two are axes
  int quantized_;
  int bits_;
  Shape shape_;
  Dim block_;
};

Value gather_block_quantized(const Node& node, Builder& b) {
  const QuantizedTable table(node, b);
  return table.gather({b, b.cast(node.input(1), DType::I64)});
}

}  // namespace

Operators microsoft_quantized_gather_operators() {
  return {{"GatherBlockQuantized", 1, gather_block_quantized}};
}

}  // namespace kiln::onnx
