#include "targets/common/anchor_lowering.h"

#include "base/error.h"
#include "ops/attention.h"
#include "ops/integer_ops.h"
#include "ops/matmul.h"

namespace kiln {

void AnchorLowering::lower() {
  if (const Conv* conv = conv_of(anchor_)) {
    const Shape& filters = anchor_.input(1).shape();
    const bool is_depthwise = conv->groups > 1 && filters[0] == conv->groups && filters[1] == 1;
    return is_depthwise ? lower_depthwise(*conv) : lower_conv(*conv);
  }
  if (anchor_.as<MatMul>() || anchor_.as<IntegerProduct>()) return lower_matmul();
  if (const auto* pool = anchor_.as<Pool>()) return lower_pool(*pool);
  if (const auto* op = anchor_.as<WeightOnlyMatMul>()) return lower_weight_only_matmul(*op);
  if (const auto* op = anchor_.as<BlockMatMul>()) return lower_block_matmul(*op);
  if (anchor_.as<Attention>()) return lower_attention();
  refuse();
}

std::string AnchorLowering::description(std::string_view kind, const Window* window) const {
  return format("{}{}{}", kind, window != nullptr ? " " + describe(*window) : "",
                describe(fusion_));
}

std::string AnchorLowering::description(const Pool& pool) const {
  return description(format("{} pool", name(pool.reduction)), &pool.window);
}

void AnchorLowering::refuse() const {
  fail("internal error: this target has no kernel for the anchor {}", anchor_.op().name());
}

}  // namespace kiln
