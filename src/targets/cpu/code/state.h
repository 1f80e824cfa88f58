#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "targets/cpu/code/code.h"

namespace kiln::cpu {

// Each function has a context of its own, so that several can be compiled at once.
struct Code::State {
  llvm::LLVMContext context;
  llvm::Module module{"kernel", context};
  llvm::IRBuilder<> builder{context};
  llvm::Function* function = nullptr;
  llvm::Instruction* preamble_end = nullptr;  // arguments and stack slots go in front of it

  // Bool is i1. The floats below F32 have no arithmetic here, and are integers of their size.
  llvm::Type* type(DType dtype, int lanes = 1) {
    llvm::Type* element = builder.getIntNTy(dtype == DType::Bool ? 1 : 8 * size_of(dtype));
    if (dtype == DType::F32) element = builder.getFloatTy();
    if (dtype == DType::F64) element = builder.getDoubleTy();
    return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
  }
};

}  // namespace kiln::cpu
