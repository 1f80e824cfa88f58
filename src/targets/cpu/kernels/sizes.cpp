#include "targets/cpu/kernels/sizes.h"

#include "targets/cpu/code/formats.h"
#include "targets/cpu/kernels/elementwise.h"

namespace kiln::cpu {
namespace {

class SizesEmitter final : public Emitter {
 public:
  SizesEmitter(Kernel& kernel, const DimTensor& op) : k_(kernel), op_(op) {}

  Work work() const override { return {}; }

  void emit(const Region& /*region*/) override {
    Val address = k_.address(k_.operands().views[0]);
    for (const Dim& element : op_.elements) {
      const Val size = k_.typed(k_.size(element), DType::I64);
      k_.store(address, narrow(apply_cast(size, op_.dtype), op_.dtype));
      address = address + size_of(op_.dtype);
    }
  }

 private:
  Kernel& k_;
  const DimTensor& op_;
};

}  // namespace

AnyEmitter SizesConfig::emitter(Kernel& k) const { return std::make_unique<SizesEmitter>(k, op); }

}  // namespace kiln::cpu
