#include "targets/gpu/kernels/pointwise.h"

#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

// The axis along which a large input lies in memory, where that is not the one that is written
// along, or else -1.
int crossing_axis(const Fusion& fusion, int lane_axis) {
  if (lane_axis < 0) return -1;
  for (const auto& [value, view] : fusion.loads()) {
    const int axis = innermost(fusion.shape, view.order());
    if (axis != lane_axis && view.strides[axis] == 1 && view.strides[lane_axis] != 0) return axis;
  }
  return -1;
}

}  // namespace

void emit_pointwise(Kernel& k, const Fusion& fusion, const Axes& order) {
  const int lane_axis = innermost(fusion.shape, order);
  const int width = lane_axis < 0 ? 1 : lane_count(k, fusion, fusion.shape[lane_axis]);
  const Term item = k.one_thread_each(floor_div(element_count(fusion.shape), width));
  Expression here(k, fusion, lane_axis, width);

  const int across = crossing_axis(fusion, lane_axis);
  if (across < 0) {
    here = here.at(order, item * width);
  } else {
    // In a transposition a warp takes a patch, and so reads and writes whole sectors.
    const int side = largest_divisor(fusion.shape[across], 8);
    Axes rest = order;
    std::erase(rest, across);
    std::erase(rest, lane_axis);
    const Lanes position = k.coordinates(
        item, {element_count(permuted(fusion.shape, rest)), floor_div(fusion.shape[across], side),
               floor_div(fusion.shape[lane_axis], width), side});
    here = here.at(rest, position[0])
               .at({across}, position[1] * side + position[3])
               .at({lane_axis}, position[2] * width);
  }
  here.load_constants();
  k.await_inputs();
  here.store_all();
}

void emit_sizes(Kernel& k, const DimTensor& op, const View& result) {
  constexpr int64_t kBase = int64_t{1} << 31;  // as a size need not fit an argument
  k.one_thread_each(op.elements.empty() ? 0 : 1);
  for (size_t i = 0; i < op.elements.size(); ++i) {
    const Dim& size = op.elements[i];
    const Term value =
        k.let(DType::I64, size.is_constant()
                              ? literal(Tensor::from_integers(DType::I64, {}, {size.constant()}))
                              : spell("$ * $L + $", k.size(floor_div(size, kBase)), kBase,
                                      k.size(floor_mod(size, kBase))));
    k.store(k.pointer(result) + i, {apply_cast(value, DType::I64, op.dtype)});
  }
}

}  // namespace kiln::gpu
