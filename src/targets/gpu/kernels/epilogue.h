#pragma once

#include "targets/gpu/kernels/expression.h"

namespace kiln::gpu {

// The result of an anchor, seen as a batch of matrices.
struct Destination {
  const Fusion& fusion;
  Value result;
  Axes batch_axes;  // if there are none, the matrices lie side by side
  Axes row_axes;
  int column_axis;
  Dim batches;
  Dim rows;
  Dim columns;
};

// Takes a tile of an anchor's result through the rest of its fusion, and stores it. Whichever
// threads computed the tile, neighbouring threads store neighbouring addresses.
class Epilogue {
 public:
  // Gives `width` neighbours of a row of the tile.
  using Reader = std::function<Lanes(const Term& row, const Term& column, int width)>;

  // If the tile is small, this already loads its constants, and load_inputs() the rest.
  Epilogue(Kernel& k, const Destination& to, Term batch, Term first_row, Term first_column,
           int rows, int columns);

  void load_inputs();
  void store(const Reader& read);

 private:
  struct Part {
    Expression here;
    Term row;
    Term column;
    Term exists;
  };

  Part part_for(const Term& turn) const;
  void store(std::vector<Part>& parts, const Reader& read) const;

  Kernel& k_;
  const Destination& to_;
  Term batch_;
  Term first_row_;
  Term first_column_;
  int rows_;
  int columns_;
  int width_;
  std::vector<Part> held_;
};

}  // namespace kiln::gpu
