#include "targets/cpu/kernels/scatter.h"

#include <algorithm>

#include "targets/cpu/code/formats.h"
#include "targets/cpu/kernels/elementwise.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kChunk = 1024;  // of the vector axes, for one work item

// Updates can meet only if they differ on indexed axes alone. A work item therefore has all of
// those, and walks them in order.
class ScatterEmitter final : public Emitter {
 public:
  ScatterEmitter(Kernel& kernel, const Scatter& op, const std::vector<View>& operands)
      : k_(kernel),
        op_(op),
        shape_(operands[kUpdates].shape),
        streams_(operands),
        result_(operands[kResult]) {
    for (const int axis : op.axes) streams_[kResult].strides[axis] = 0;
    assign_axes();
  }

  Work work() const override {
    const Dim length = size(vector_);
    const Dim rows = size(outer_) * size(serial_);
    return {{size(outer_), ceil_div(length, kChunk)},
            rows * (ceil_div(length, k_.machine().lanes()) * 4 + 8)};
  }

  void emit(const Region& region) override {
    from_ = region[1] * kChunk;
    to_ = no_more_than(from_ + kChunk, k_.size(size(vector_)));
    Addresses start;
    for (const View& view : streams_) {
      start.push_back(k_.address(view) + k_.offset(view, shape_, outer_, region[0]));
    }
    walk(0, start);
  }

 private:
  using Addresses = std::vector<Val>;  // by stream
  static constexpr size_t kResult = 0;
  static constexpr size_t kUpdates = 1;
  static constexpr size_t kFirstIndex = 2;

  Dim size(const Axes& axes) const { return element_count(permuted(shape_, axes)); }
  bool is_indexed(int axis) const { return std::ranges::count(op_.axes, axis) > 0; }

  bool extends_vector(int axis) const {
    const auto stays = [&](const View& index) { return index.strides[axis] == 0; };
    const auto continues = [&](const View& view) {
      return vector_.empty() || runs(shape_, view.strides, {axis, vector_.front()}).size() == 1;
    };
    return serial_.empty() && !is_indexed(axis) &&
           std::all_of(streams_.begin() + kFirstIndex, streams_.end(), stays) &&
           std::ranges::all_of(streams_, continues);
  }

  // Axes that lie inside all indexed ones stay there, so that memory is walked in order.
  void assign_axes() {
    bool is_inside = true;
    for (int axis = result_.rank(); axis-- > 0;) {
      if (is_indexed(axis)) is_inside = false;
      if (shape_[axis] == 1) continue;
      Axes& part = extends_vector(axis)            ? vector_
                   : is_inside || is_indexed(axis) ? serial_
                                                   : outer_;
      part.insert(part.begin(), axis);
    }
  }

  void walk(size_t depth, const Addresses& start) {
    if (depth == serial_.size()) return update_row(start);
    const int axis = serial_[depth];
    k_.loop(k_.size(shape_[axis]), [&](Val i) {
      Addresses here = start;
      for (size_t s = 0; s < here.size(); ++s) here[s] = here[s] + i * k_.stride(streams_[s], axis);
      walk(depth + 1, here);
    });
  }

  void update_row(const Addresses& here) {
    Val target = here[kResult];
    for (size_t i = 0; i < op_.axes.size(); ++i) {
      const Val index = k_.load(streams_[kFirstIndex + i].dtype(), here[kFirstIndex + i]);
      target = target + k_.indexed_offset(result_, op_.axes[i], index);
    }
    if (vector_.empty()) {
      return k_.store(target, updated(k_.load(result_.dtype(), here[kUpdates]),
                                      [&] { return k_.load(result_.dtype(), target); }));
    }
    const Val stride = k_.stride(result_, vector_.back());
    const Val source_stride = k_.stride(streams_[kUpdates], vector_.back());
    k_.sweep(from_, to_, size(vector_), [&](Val i, Lanes lanes) {
      const DType dtype = result_.dtype();
      const Val address = target + i * stride;
      const Val update =
          k_.load_strided(dtype, here[kUpdates] + i * source_stride, source_stride, lanes);
      const auto load_old = [&] { return k_.load_strided(dtype, address, stride, lanes); };
      k_.store_strided(address, stride, updated(update, load_old), lanes);
    });
  }

  Val updated(Val update, const std::function<Val()>& load_old) const {
    if (!op_.reduction) return update;
    return narrow(combine(*op_.reduction, widen(load_old()), widen(update)), result_.dtype());
  }

  Kernel& k_;
  const Scatter& op_;
  const Shape& shape_;
  std::vector<View> streams_;  // in which the result has stride 0 on the indexed axes
  const View& result_;
  Axes outer_;   // a work item has one position along these,
  Axes serial_;  // loops over these,
  Axes vector_;  // and covers [from_, to_) of these with its lanes
  Val from_;
  Val to_;
};

}  // namespace

AnyEmitter ScatterConfig::emitter(Kernel& k) const {
  return std::make_unique<ScatterEmitter>(k, op, k.operands().views);
}

}  // namespace kiln::cpu
