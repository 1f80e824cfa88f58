#pragma once

#include "ops/block_matmul.h"
#include "ops/weight_only_matmul.h"
#include "targets/common/program_builder.h"

namespace kiln {

// Lays out the operands of one fusion's anchor, and adds its kernel. A target overrides the kinds
// that its passes can leave, and any other is an error.
class AnchorLowering {
 public:
  AnchorLowering(ProgramBuilder& steps, const Fusion& fusion)
      : steps_(steps), fusion_(fusion), anchor_(*fusion.anchor) {}
  virtual ~AnchorLowering() = default;

  void lower();

 protected:
  virtual void lower_matmul() = 0;
  virtual void lower_conv(const Conv& conv) = 0;
  virtual void lower_depthwise(const Conv& conv) = 0;  // one input and one output in each group
  virtual void lower_pool(const Pool& pool) = 0;
  virtual void lower_weight_only_matmul(const WeightOnlyMatMul& /*op*/) { refuse(); }
  virtual void lower_block_matmul(const BlockMatMul& /*op*/) { refuse(); }
  virtual void lower_attention() = 0;

  Value result() const { return anchor_.output(); }
  // What a profile calls the kernel: "conv 3x3/2 + add, max".
  std::string description(std::string_view kind, const Window* window = nullptr) const;
  std::string description(const Pool& pool) const;

  ProgramBuilder& steps_;
  const Fusion& fusion_;
  const Node& anchor_;

 private:
  [[noreturn]] void refuse() const;
};

}  // namespace kiln
