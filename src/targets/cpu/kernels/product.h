#pragma once

#include "targets/cpu/kernels/emitter.h"
#include "targets/cpu/kernels/gemm.h"
#include "targets/cpu/kernels/register_tile.h"
#include "targets/cpu/kernels/scaled/weights.h"

namespace kiln::cpu {

// One way to compute a convolution or a matmul.
struct ProductConfig {
  enum class Algorithm : uint8_t {
    Tiles,  // register tiles, with the lanes along the columns
    Dots,   // for too few columns to fill a vector: the lanes walk the depth
    Winograd,
  };
  // Its operands: the left one, and then what pack_weights() gives.
  // kPerChannel is the sums of integer columns, or the equalizer of floats. The last two are
  // Winograd's.

  enum Operand : uint8_t { kLeft, kPacked, kPerChannel, kShares, kFilters };

  std::optional<Conv> conv;  // as in its Gemm
  Algorithm algorithm = Algorithm::Tiles;
  int m = 1;  // Winograd's outputs along each side of a tile
  Arithmetic arithmetic;
  bool is_packed = true;  // or else each panel of the right operand is packed when it is needed
  TileShape tile;
  int64_t width;    // of a panel, in columns
  Dim block_tiles;  // how many register tiles of rows a block has
  double cycles;    // by the cost model

  bool is_winograd() const { return algorithm == Algorithm::Winograd; }
  // For profiles and tuning: "winograd 4, 6x16".
  std::string text() const;

  static constexpr std::string_view kName = "product";
  void fields(Fields& f) const;
  Gemm gemm_of(const Kernel& k) const;
  AnyEmitter emitter(Kernel& k) const;
};

// These take the depth of one matrix, which in Winograd is the channels.
DepthBlocks depth_blocks(const ProductConfig& config, int64_t depth);  // in scaled i16
Dim panel_lines(const ProductConfig& config, const Dim& depth);        // its steps, and any scales

// Of a direct product that takes `group` terms in each of `lanes` at once.
Work product_work(const Gemm& gemm, Shape grid, int group, int lanes);

// The weights in the layout that the kernel reads, deferred, and then any numbers for each channel.
std::vector<View> pack_weights(const ProductConfig& config, const Gemm& gemm);

}  // namespace kiln::cpu
