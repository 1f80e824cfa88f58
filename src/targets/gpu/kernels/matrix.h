#pragma once

#include "ops/window.h"
#include "targets/gpu/kernels/packed_weights.h"
#include "targets/gpu/source/kernel.h"

namespace kiln::gpu {

// A batch of matrices that a product reads, of which each row is summed over its depth.
struct Matrix {
  struct Place {
    Term offset;
    Term is_inside;  // or else it is padding, and zero
  };
  using Row = std::function<Place(const Term& depth)>;

  View view;
  Dim rows;
  Dim depth;
  bool runs_along_depth;  // in memory, or else along the rows
  int width;              // how many neighbours one access can take
  std::function<Row(Kernel& k, const Term& batch, const Term& row)> row;
  std::optional<PackedWeights> packed;  // in the place of `row`

  bool is_constant() const { return view.buffer->kind == Buffer::Kind::Constant; }
};

// `shape` is that of `view`, with any axes broadcast.
Matrix strided_matrix(const View& view, const Shape& shape, const Axes& batch_axes,
                      const Axes& row_axes, const Axes& depth_axes);

// A row for each column of the weights, which are dequantised on their way into a tile.
Matrix packed_matrix(const PackedWeights& weights, const Dim& depth);

// What a convolution sees of `x`: a matrix for each group, with a row for each pixel of `result`.
Matrix patch_matrix(const Conv& conv, const View& x, const Shape& result);
// The axes of the weights that make up the depth of that matrix, outermost first.
Axes patch_axes(const View& x);

inline constexpr int kSwizzledPitch = 64;

// Where a tile's elements lie in local memory.
struct LocalTile {
  Pointer start;
  int row_pitch;
  int depth_pitch = 1;
  // For halves at kSwizzledPitch: each of 8 rows has its 16-byte pieces in another order, and so in
  // other banks.
  bool is_swizzled = false;
  // Tensor cores give a thread two sums out of each eight. The right operand's rows are dealt out
  // so that those make runs of this many neighbours.
  int run_width = 2;

  Pointer at(const Term& number, const Term& depth) const;
};

// Brings a tile of a matrix into local memory. Neighbouring threads take neighbouring addresses.
class TileReader {
 public:
  // With `is_whole`, no tile that is asked for reaches beyond the matrix's depth.
  TileReader(Kernel& k, const Matrix& matrix, const Term& batch, const Term& first_row, int rows,
             int depth, bool is_whole);

  int accesses() const { return static_cast<int>(slots_.size()); }
  // Works out now what a later copy() of that step needs. Only for CUDA.
  void locate_early(const Term& first_depth) const;
  // This thread's count() elements. Packed weights give none: the reader itself holds their words
  // from one fetch() to the next.
  int count() const { return matrix_.packed ? 0 : accesses() * width_; }
  Lanes fetch(const Term& first_depth) const;
  void put(const Lanes& elements, const LocalTile& tile) const;
  // The two together, for a row-major tile. On CUDA it may complete only with its batch of copies.
  void copy(const Term& first_depth, const LocalTile& tile) const;

 private:
  // One access of one thread.
  struct Slot {
    Term row;
    Term depth;
    Term is_in_tile;
    Term has_row;
    Matrix::Row locate;
    Term column = 0;  // these two are for packed weights
    PackedWeights::Word word{0, 0, 0};
  };

  Matrix::Place locate(const Slot& slot, const Term& first_depth) const;
  void add_packed_slots(const Term& first_row, int rows);
  void fetch_words(const Term& first_depth) const;
  Lanes dequantized(const Slot& slot) const;
  void copy_packed(const Term& first_depth, const LocalTile& tile) const;

  Kernel& k_;
  const Matrix& matrix_;
  int depth_;
  int width_;
  bool is_whole_;
  std::vector<Slot> slots_;
  Term held_depth_ = 0;  // where the words that copy() has fetched ahead begin
};

// A thread's part in walking `lines` lines of `length` places, where a group's threads take
// neighbouring places, and then move on together for their next `turn`.
struct Turn {
  Term line;
  Term place;
  Term exists;
};
Turn take_turn(Kernel& k, int lines, int length, const Term& turn);
int turn_count(const Kernel& k, int lines, int length);

}  // namespace kiln::gpu
