#include "targets/cpu/kernels/scan.h"

#include "targets/cpu/code/formats.h"
#include "targets/cpu/kernels/elementwise.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kChunk = 256;  // of the vector axes, for one work item

class ScanEmitter final : public Emitter {
 public:
  ScanEmitter(Kernel& kernel, const Scan& op, const View& x, const View& result)
      : k_(kernel), op_(op), x_(x), result_(result) {
    const Axes order = result.order();
    bool is_inside = true;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (x.shape[*axis] == 1) continue;
      is_inside = is_inside && *axis != op.axis && extends_vector(*axis);
      Axes& part = is_inside ? vector_ : outer_;
      if (*axis != op.axis) part.insert(part.begin(), *axis);
    }
  }

  Work work() const override {
    const Dim steps =
        size(outer_) * x_.shape[op_.axis] * ceil_div(size(vector_), k_.machine().lanes());
    return {{size(outer_), ceil_div(size(vector_), kChunk)},
            steps * (op_.of_logarithms ? 60 : 6),
            element_count(x_.shape)};
  }

  void emit(const Region& region) override {
    const Val source = k_.address(x_) + k_.offset(x_, x_.shape, outer_, region[0]);
    const Val target = k_.address(result_) + k_.offset(result_, x_.shape, outer_, region[0]);
    if (vector_.empty()) return scan_line(source, target);
    scan_chunk(source, target, region[1] * kChunk);
  }

 private:
  Dim size(const Axes& axes) const { return element_count(permuted(x_.shape, axes)); }

  bool extends_vector(int axis) const {
    const auto continues = [&](const View& view) {
      return runs(x_.shape, view.strides, {axis, vector_.front()}).size() == 1;
    };
    return vector_.empty() || (continues(x_) && continues(result_));
  }

  // The logarithm of an empty sum is where a maximum starts, too.
  Val identity() const {
    return constant_element(
        k_, identity_of(op_.of_logarithms ? Reduction::Max : op_.reduction, x_.dtype()));
  }

  Val step(Val total, Val x) const {
    if (!op_.of_logarithms) return combine(op_.reduction, total, x);
    const Val gap = select(total == x, 0.0, abs(total - x));  // equal infinities have none
    return combine(Reduction::Max, total, x) +
           apply_function(Fn::Log1p, {apply_function(Fn::Exp, {-gap})});
  }

  void scan_line(Val source, Val target) {
    const Var total(k_, identity());
    k_.loop(k_.size(x_.shape[op_.axis]), [&](Val i) {
      total.set(
          step(total.get(), widen(k_.load(x_.dtype(), source + i * k_.stride(x_, op_.axis)))));
      k_.store(target + i * k_.stride(result_, op_.axis), narrow(total.get(), x_.dtype()));
    });
  }

  // The totals wait in scratch, where they keep the precision that a 16-bit result would lose.
  void scan_chunk(Val source, Val target, Val from) {
    const DType wide = widened(x_.dtype());
    const Val totals = k_.filled_scratch(identity(), min(size(vector_), kChunk));
    const Val to = no_more_than(from + kChunk, k_.size(size(vector_)));
    const Val source_stride = k_.stride(x_, vector_.back());
    const Val target_stride = k_.stride(result_, vector_.back());
    k_.loop(k_.size(x_.shape[op_.axis]), [&](Val row) {
      const Val source_row = source + row * k_.stride(x_, op_.axis);
      const Val target_row = target + row * k_.stride(result_, op_.axis);
      k_.sweep(from, to, size(vector_), [&](Val i, Lanes lanes) {
        const Val slot = totals + (i - from) * size_of(wide);
        const Val x =
            k_.load_strided(x_.dtype(), source_row + i * source_stride, source_stride, lanes);
        const Val total = step(k_.load(wide, slot, {lanes.width}), widen(x));
        k_.store(slot, total, {lanes.width});
        k_.store_strided(target_row + i * target_stride, target_stride, narrow(total, x_.dtype()),
                         lanes);
      });
    });
  }

  Kernel& k_;
  const Scan& op_;
  const View& x_;
  const View& result_;
  Axes outer_;   // a work item has one position along these,
  Axes vector_;  // and covers a chunk of these with its lanes
};

}  // namespace

AnyEmitter ScanConfig::emitter(Kernel& k) const {
  return std::make_unique<ScanEmitter>(k, op, k.operands().views[0], k.operands().views[1]);
}

}  // namespace kiln::cpu
