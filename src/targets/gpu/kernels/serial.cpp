#include "targets/gpu/kernels/serial.h"

#include <algorithm>

#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

// The lines of `walked` that run along some axes, and this thread's among them.
class Line {
 public:
  Line(Kernel& k, const View& walked, Axes along)
      : k_(k), shape_(walked.shape), along_(std::move(along)), across_(walked.order()) {
    std::ranges::sort(along_);
    for (const int axis : along_) std::erase(across_, axis);
    number_ = k.one_thread_each(element_count(permuted(shape_, across_)));
  }

  void for_each_step(const std::function<void(const Term&)>& body) const {
    k_.loop(0, k_.size(element_count(permuted(shape_, along_))), 1, 1, body);
  }

  Pointer start(const View& view) const {
    return k_.pointer(view) + k_.offset(view, shape_, across_, number_);
  }

  Pointer at(const View& view, const Term& step) const {
    return start(view) + k_.offset(view, shape_, along_, step);
  }

 private:
  Kernel& k_;
  Shape shape_;
  Axes along_;
  Axes across_;
  Term number_ = 0;
};

}  // namespace

void emit_scan(Kernel& k, const Scan& op, const View& x, const View& result) {
  const DType dtype = is_half(x.dtype()) ? DType::F32 : x.dtype();
  const Line line(k, result, {op.axis});
  const Term total = k.variable(dtype, literal(identity_of(op.reduction, dtype)));
  line.for_each_step([&](const Term& step) {
    k.line("$ = $;", total, combine(op.reduction, dtype, total, k.load(line.at(x, step), 1)[0]));
    k.store(line.at(result, step), {total});
  });
}

void emit_scatter(Kernel& k, const Scatter& op, const View& result, const View& updates,
                  const std::vector<View>& indices) {
  // Updates can meet only if they agree on every axis that is not indexed.
  const Line line(k, updates, op.axes);
  line.for_each_step([&](const Term& step) {
    Pointer target = line.start(result);
    Term exists = 1;
    for (size_t i = 0; i < op.axes.size(); ++i) {
      const auto [distance, is_inside] =
          k.checked_offset(result, op.axes[i], k.load(line.at(indices[i], step), 1)[0]);
      target = target + distance;
      exists = exists & is_inside;
    }
    k.when(exists, [&] {
      Term value = k.load(line.at(updates, step), 1)[0];
      if (op.reduction) value = combine(*op.reduction, result.dtype(), k.load(target, 1)[0], value);
      k.store(target, {value});
    });
  });
}

}  // namespace kiln::gpu
