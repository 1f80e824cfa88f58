#include "targets/cpu/kernels/attention/attention.h"

namespace kiln::cpu {
namespace {

// A region is one head of one batch entry.
class UpdateCacheEmitter final : public Emitter {
 public:
  explicit UpdateCacheEmitter(Kernel& kernel) : k_(kernel), views_(kernel.operands().views) {}

  Work work() const override {
    const Shape& shape = views_[kResult].shape;
    return {{shape[0], shape[1]}, ceil_div(element_count(shape), k_.machine().lanes())};
  }

  void emit(const Region& region) override {
    region_ = region;
    const Val past = length_of(kCache);
    const Val given = k_.load(DType::I64, row(kStarts, 0));
    const Val start = no_more_than(no_less_than(given, 0), past);
    const Val end = no_more_than(start + length_of(kRows), length_of(kResult));
    const Val is_in_place = k_.address(views_[kCache]) == k_.address(views_[kResult]);
    k_.when(~is_in_place, [&] { copy(kCache, 0, start); });
    copy(kRows, start, end);
    write_rows(select(is_in_place, no_less_than(end, past), end), length_of(kResult),
               [&](Val, Val, const Lanes&) { return k_.typed(0, views_[kResult].dtype()); });
  }

 private:
  enum Operand : uint8_t { kCache, kRows, kStarts, kResult };

  Val length_of(Operand operand) const { return k_.size(views_[operand].shape[2]); }

  Val row(Operand operand, Val index) const {
    const View& view = views_[operand];
    return k_.address(view) + region_[0] * k_.stride(view, 0) + region_[1] * k_.stride(view, 1) +
           index * k_.stride(view, 2);
  }

  void write_rows(Val from, Val to,
                  const std::function<Val(Val index, Val bytes, const Lanes&)>& elements) {
    const Dim& width = views_[kResult].shape[3];
    k_.loop(from, to, 1, [&](Val index) {
      k_.sweep(0, k_.size(width), width, [&](Val column, Lanes lanes) {
        const Val bytes = column * size_of(views_[kResult].dtype());
        k_.store(row(kResult, index) + bytes, elements(index, bytes, lanes), lanes);
      });
    });
  }

  void copy(Operand source, Val from, Val to) {
    write_rows(from, to, [&](Val index, Val bytes, const Lanes& lanes) {
      return k_.load(views_[source].dtype(), row(source, index - from) + bytes, lanes);
    });
  }

  Kernel& k_;
  const std::vector<View>& views_;
  Region region_;
};

}  // namespace

AnyEmitter UpdateCacheConfig::emitter(Kernel& k) { return std::make_unique<UpdateCacheEmitter>(k); }

}  // namespace kiln::cpu
