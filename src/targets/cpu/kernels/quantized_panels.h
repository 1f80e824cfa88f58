#pragma once

#include "ops/weight_only_matmul.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// The weights of a WeightOnlyMatMul, cut into panels that stay quantised. A panel is its blocks,
// one after another, and a block is a line of scales, a line of zero points if those differ, and
// its lines of quantised values.
struct QuantizedLayout {
  QuantizedLayout(const Fusion& fusion, int64_t width);

  WeightOnlyMatMul format;
  int64_t width;
  bool has_zero_points;  // in each block
  bool is_centred;       // its 8-bit values are stored as i8, less their one zero point of 128
  int64_t header_bytes;  // of a block
  int64_t panel_bytes;
};

View pack_quantized_panels(const Fusion& fusion, int64_t width);  // deferred

// Code that reads such panels.
class QuantizedPanels {
 public:
  // Up to so many rows, decoding into registers is quicker than unpacking into memory.
  static constexpr int kFewRows = 4;

  QuantizedPanels(Kernel& kernel, Val start, int64_t width);

  // Writes the first `vectors` of each line of a panel at `destination`, as f32 [depth, width].
  void unpack(Val panel, int vectors, Val destination) const;
  // The product of a few `rows`, each the address of `depth` floats, and those vectors.
  std::vector<std::vector<Val>> multiply(const std::vector<Val>& rows, Val panel,
                                         int vectors) const;

 private:
  struct Block {
    Val address;
    Val first_step;  // of the depth
    int64_t steps;
  };
  // Takes the quantised values of step `first` + `i` of the depth, less their zero points, as f32.
  using StepVisitor = std::function<void(Val first, int64_t i, const std::vector<Val>& quants)>;

  void for_each_block(Val panel, const std::function<void(const Block&)>& body) const;
  void for_each_step(const Block& block, int vectors, const StepVisitor& body) const;
  Val load_bytes(Val line, int vector) const;  // as i32
  Val scales(const Block& block, int vector) const;

  Kernel& k_;
  QuantizedLayout layout_;
  const WeightOnlyMatMul& format_;
  int lanes_;
  int64_t width_;
  Val start_;
};

}  // namespace kiln::cpu
