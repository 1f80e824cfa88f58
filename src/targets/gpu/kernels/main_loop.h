#pragma once

#include <memory>

#include "targets/gpu/kernels/tile.h"

namespace kiln::gpu {

// The operands of one work-group's tile, and one thread's part in multiplying them.
struct TileOperands {
  const Tile& tile;
  DType dtype;  // of the sums
  TileReader left;
  TileReader right;
  bool has_weights;  // on the right, which need not wait for the kernel before this one
  Term steps;
  Term first_step;  // of all those that its cluster shares
  Term slice;
  Term down;  // these two place the thread's part within the tile
  Term across;

  Term depth_at(const Term& step) const { return (first_step + step) * tile.depth; }
};

// Walks the depth of a tile through local memory. Making one declares its sums and that memory.
class MainLoop {
 public:
  virtual ~MainLoop() = default;

  virtual std::vector<SumRun> sums() const = 0;
  // It awaits the kernel's inputs, and calls `meanwhile` when the first operands are on their way.
  virtual void write(const std::function<void()>& meanwhile) = 0;
};

std::unique_ptr<MainLoop> main_loop_in_threads(Kernel& k, const TileOperands& operands);
// `run_width` is how many neighbouring sums a thread had best end up with: 4 or 8.
std::unique_ptr<MainLoop> main_loop_on_tensor_cores(Kernel& k, const TileOperands& operands,
                                                    int run_width);

}  // namespace kiln::gpu
