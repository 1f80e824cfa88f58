#pragma once

#include <optional>

#include "base/error.h"
#include "ops/constant.h"
#include "ops/forest.h"
#include "ops/indexing.h"
#include "ops/scan.h"
#include "targets/common/fusion.h"

namespace kiln {

class ProgramBuilder;

// What a target adds to the shared lowering: its kernels. Each function appends steps that fill
// the views which it is given.
class Generator {
 public:
  virtual ~Generator() = default;

  // Pointwise ops, gathers and reductions over one set of axes. `order` is the best in which to
  // walk the axes, outermost first.
  virtual void loops(ProgramBuilder& steps, std::string description, const Fusion& fusion,
                     const Axes& order) = 0;
  // The outputs of a window are channels-last unless it is planar, and all others row-major.
  virtual void anchored(ProgramBuilder& steps, const Fusion& fusion) = 0;
  virtual void sizes(ProgramBuilder& steps, const DimTensor& op, const View& result) = 0;
  virtual void scan(ProgramBuilder& steps, const Scan& op, const View& x, const View& result) = 0;
  // `result` holds the data already.
  virtual void scatter(ProgramBuilder& steps, const Scatter& op, const View& result,
                       const View& updates, const std::vector<View>& indices) = 0;

  // The inputs of an UpdateCache, with contiguous rows. A target that expands it gets none.
  virtual void update_cache(ProgramBuilder& /*steps*/, const std::vector<View>& /*inputs*/,
                            const View& /*result*/) {
    fail("internal error: this target has no kernel to update a cache");
  }

  // All views have contiguous rows.
  virtual void forest(ProgramBuilder& /*steps*/, const Forest& /*op*/,
                      const std::vector<View>& /*inputs*/, const View& /*result*/) {
    fail("internal error: this target has no kernel for trees");
  }

  // Whether sizes(), scan(), scatter() or forest() takes this node. If not, it runs on the host.
  virtual bool has_kernel(const Node& /*node*/) const { return true; }
  // Whether a window's outputs, which have no memory yet, are to be row-major.
  virtual bool is_planar(const Fusion& /*fusion*/, bool /*is_returned*/) const { return false; }
  // The type in which to store those f32 values that an anchor takes as operands.
  virtual DType operand_type() const { return DType::F32; }
};

}  // namespace kiln
