#include "targets/cpu/code/do_while.h"

#include "targets/cpu/code/state.h"

namespace kiln::cpu {

void do_while(Code& code, const std::function<Val()>& body) {
  Code::State& state = code.state();
  auto* top = llvm::BasicBlock::Create(state.context, "", state.function);
  state.builder.CreateBr(top);
  state.builder.SetInsertPoint(top);
  const Val goes_on = body();
  auto* after = llvm::BasicBlock::Create(state.context, "", state.function);
  state.builder.CreateCondBr(goes_on.raw(), top, after);
  state.builder.SetInsertPoint(after);
}

}  // namespace kiln::cpu
