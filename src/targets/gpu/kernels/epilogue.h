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

  bool is_narrow() const { return size_of(fusion.outputs[0].dtype()) <= 2; }
};

// The part of a destination that one work-group stores. It may reach beyond the edges.
struct ResultTile {
  Term batch;
  Term first_row;
  Term first_column;
  int rows;
  int columns;
};

// Neighbouring sums in one row of a tile, which a thread keeps in registers.
struct SumRun {
  Term row;
  Term column;
  Lanes values;
};

// Takes a tile of an anchor's result through the rest of its fusion, and stores it. If the tile is
// small, making one already loads its constants, and load_inputs() the rest.
class Epilogue {
 public:
  static constexpr int kElementsAtOnce = 16;  // for one thread: enough loads to wait for together

  // Gives `width` neighbours of a row of the tile.
  using Reader = std::function<Lanes(const Term& row, const Term& column, int width)>;

  // With `own`, each thread stores those, and store() takes no reader. Without, neighbouring
  // threads store neighbouring addresses.
  Epilogue(Kernel& k, const Destination& to, ResultTile tile, std::vector<SumRun> own = {});

  void load_inputs();
  void store(const Reader& read = {});

 private:
  struct Part {
    Expression here;
    SumRun sums;
    Term exists;
  };

  int turns() const;
  std::pair<SumRun, Term> run_for(const Term& turn) const;  // and whether that is in the tile
  Part part_for(const Term& turn) const;
  void store(std::vector<Part>& parts, const Reader& read) const;

  Kernel& k_;
  const Destination& to_;
  ResultTile tile_;
  std::vector<SumRun> own_;
  int width_;
  std::vector<Part> held_;
};

}  // namespace kiln::gpu
