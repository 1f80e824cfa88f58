#pragma once

#include "targets/cpu/kernels/register_tile.h"
#include "targets/cpu/kernels/scaled/weights.h"

namespace kiln::cpu {

// Where rows of i16 lie, and the f32 scales of their blocks. The strides are in bytes.
struct ScaledRows {
  Val start;
  int64_t stride;
  Val scales;
  int64_t scales_stride;

  ScaledRows from(Val row) const {
    return {start + row * stride, stride, scales + row * scales_stride, scales_stride};
  }
  std::vector<Val> addresses(int count) const;
};

// Code that scales and rounds a few rows of equalised activations at a time. A block with a NaN
// gets a scale of NaN, and one whose squares overflow an infinite scale.
class RowScaler {
 public:
  RowScaler(Kernel& kernel, const DepthBlocks& blocks, int64_t depth, int64_t capacity);

  const DepthBlocks& blocks() const { return blocks_; }
  int64_t row_bytes() const { return blocks_.count * blocks_.padded_depth() * 2; }  // in i16
  int64_t scales_bytes() const { return blocks_.count * kFloatBytes; }              // of a row

  // Where to put a row of f32. A vector that runs past its depth must have zeros there.
  Val input(Val row) const { return floats_ + row * input_bytes(); }
  int64_t input_bytes() const { return 2 * row_bytes(); }
  // The scales of the rows follow each other, and up to a vector after them is overwritten.
  void round(Val count, Val destination, int64_t stride, Val scales) const;

 private:
  Val load_granule(Val block, Val first) const;
  void find_energies(Val blocks) const;
  void find_scales(Val blocks, Val scales) const;

  Kernel& k_;
  DepthBlocks blocks_;
  Val floats_;
  Val factors_;  // for each block of each row: its energy, and then the inverse of its scale
};

struct ScaledOperands {
  ScaledRows rows;
  Val panel;
};

// The sum, in f32, of `count` products of rows and a scaled panel. `tile` has made none yet.
TileValues scaled_products(Kernel& k, RegisterTile& tile, const DepthBlocks& blocks,
                           int64_t panel_stride, Val count,
                           const std::function<ScaledOperands(Val number)>& operands);

}  // namespace kiln::cpu
