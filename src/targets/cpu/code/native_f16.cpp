#include "targets/cpu/code/native_f16.h"

#include "targets/cpu/code/formats.h"
#include "targets/cpu/code/state.h"

namespace kiln::cpu {
namespace {

Val convert_to_f16(Val x) {
  Code::State& state = x.code().state();
  llvm::IRBuilder<>& ir = state.builder;
  llvm::Value* half = ir.CreateFPTrunc(x.raw(), x.raw()->getType()->getWithNewType(ir.getHalfTy()));
  return {x.code(), ir.CreateBitCast(half, state.type(DType::F16, x.lanes())), DType::F16};
}

}  // namespace

Val narrow_on(const Machine& machine, Val x, DType stored) {
  if (stored != DType::F16 || !(machine.has("f16c") || machine.has("neon")))
    return narrow(x, stored);
  const Var result(convert_to_f16(x));
  // The processor would set the quiet bit of a NaN.
  x.code().rarely(any(is_nan(x)), [&] { result.set(narrow(x, stored)); });
  return result.get();
}

}  // namespace kiln::cpu
