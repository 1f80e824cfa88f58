#include "targets/gpu/kernels/product.h"

#include "targets/gpu/kernels/main_loop.h"
#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

// Which tile a work-group computes, and which share of its depth.
struct Assignment {
  Term batch;
  Term first_row;
  Term first_column;
  Term member;  // of its cluster
};

// Groups that run together take tiles side by side, and so find each other's rows in the cache.
Assignment assign(Kernel& k, const Destination& result, const Tile& tile) {
  const Shape grid = {result.batches, ceil_div(result.rows, tile.rows),
                      ceil_div(result.columns, tile.columns), tile.cluster};
  k.set_grid(element_count(grid), tile.threads(), tile.cluster);
  const Lanes position = k.coordinates("GROUP", grid);
  return {position[0], k.let(position[1] * tile.rows), k.let(position[2] * tile.columns),
          position[3]};
}

class ProductWriter {
 public:
  ProductWriter(Kernel& k, const Product& product, const Tile& tile)
      : k_(k),
        product_(product),
        tile_(tile),
        mine_(assign(k, product.destination, tile)),
        operands_(locate_operands()),
        loop_(make_main_loop()) {}

  void write() { tile_.shares() == 1 ? store_own_sums() : add_up_shares(); }

 private:
  TileOperands locate_operands() const {
    const Dim& depth = product_.left.depth;
    const bool is_whole = floor_mod(depth, tile_.depth * tile_.cluster) == 0;
    const Term steps = k_.size(ceil_div(depth, tile_.depth * tile_.cluster));
    const Lanes part = k_.coordinates(
        Term("THREAD") / tile_.part_threads(),
        {tile_.slices, tile_.rows / tile_.part_rows, tile_.columns / tile_.part_columns});
    return {
        tile_,
        product_.dtype(),
        {k_, product_.left, mine_.batch, mine_.first_row, tile_.rows, tile_.depth, is_whole},
        {k_, product_.right, mine_.batch, mine_.first_column, tile_.columns, tile_.depth, is_whole},
        product_.right.is_constant(),
        steps,
        mine_.member * steps,
        part[0],
        part[1],
        part[2]};
  }

  std::unique_ptr<MainLoop> make_main_loop() const {
    if (!tile_.on_tensor_cores) return main_loop_in_threads(k_, operands_);
    // Threads unpack neighbouring columns, which longer runs would put in the same banks.
    if (product_.right.packed) return main_loop_on_tensor_cores(k_, operands_, 2);
    const bool stores_halves = tile_.shares() == 1 && product_.destination.is_narrow();
    return main_loop_on_tensor_cores(k_, operands_, stores_halves ? 8 : 4);
  }

  void store_own_sums() {
    Epilogue epilogue(k_, product_.destination,
                      {mine_.batch, mine_.first_row, mine_.first_column, tile_.rows, tile_.columns},
                      loop_->sums());
    loop_->write([&] { epilogue.load_inputs(); });
    epilogue.store();
  }

  // Each group of a cluster takes some of the rows, and is sent all shares of their sums.
  void add_up_shares() {
    Epilogue epilogue(k_, product_.destination,
                      {mine_.batch, mine_.first_row + mine_.member * own_rows(), mine_.first_column,
                       own_rows(), tile_.columns});
    const bool has_cluster = tile_.cluster > 1;
    // No group may write to another that has yet to start.
    if (has_cluster) k_.write("CLUSTER_ARRIVE();");
    loop_->write([&] { epilogue.load_inputs(); });
    k_.write(has_cluster ? "CLUSTER_WAIT();" : "BARRIER();");
    // Another group may still be reading its operands, but this one is not.
    if (!has_cluster) k_.release_local();
    const Pointer board = k_.local(product_.dtype(), tile_.shared_sums());
    send_sums(board);
    k_.write(has_cluster ? "CLUSTER_BARRIER();" : "BARRIER();");
    epilogue.store([&](const Term& row, const Term& column, int width) {
      return add_shares(board, row, column, width);
    });
  }

  int own_rows() const { return tile_.rows / tile_.cluster; }

  Term place_of(const Term& share, const Term& row, const Term& column) const {
    return (share * own_rows() + row) * tile_.sums_pitch() + column;
  }

  void send_sums(const Pointer& board) const {
    const Term share = k_.let(mine_.member * tile_.slices + operands_.slice);
    for (const auto& [row, column, values] : loop_->sums()) {
      Pointer to = board;
      if (tile_.cluster > 1) to.name = spell("in_group($, $)", board.name, row / own_rows());
      k_.store(to + place_of(share, tile_.cluster > 1 ? row % own_rows() : row, column), values);
    }
  }

  // Always in the same order.
  Lanes add_shares(const Pointer& board, const Term& row, const Term& column, int width) const {
    const DType dtype = product_.dtype();
    Lanes total = k_.load(board + place_of(0, row, column), width);
    for (int share = 1; share < tile_.shares(); ++share) {
      const Lanes x = k_.load(board + place_of(share, row, column), width);
      for (int i = 0; i < width; ++i)
        total[i] = k_.let(dtype, combine(Reduction::Sum, dtype, total[i], x[i]));
    }
    return total;
  }

  Kernel& k_;
  const Product& product_;
  const Tile& tile_;
  Assignment mine_;
  TileOperands operands_;
  std::unique_ptr<MainLoop> loop_;
};

}  // namespace

void emit_product(Kernel& k, const Product& product) {
  const Problem problem = problem_of(k.context(), product);
  k.launch().layer = layer_name(k.machine(), problem);
  const Tile tile = choose_tile(k.context(), problem);
  k.launch().description += " [" + to_string(tile) + "]";
  k.launch().flops = 2 * element_count(product.destination.fusion.shape) * product.left.depth;
  k.leave_room_for(kFewestGroupsPerCore);
  ProductWriter(k, product, tile).write();
}

}  // namespace kiln::gpu
