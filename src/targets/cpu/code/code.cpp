#include "targets/cpu/code/code.h"

#include <llvm/IR/MDBuilder.h>

#include "targets/cpu/code/state.h"

namespace kiln::cpu {
namespace {

llvm::Value* pointer(Code& code, Val address) {
  llvm::IRBuilder<>& ir = code.state().builder;
  llvm::Type* type = ir.getPtrTy();
  if (address.lanes() > 1) type = llvm::FixedVectorType::get(type, address.lanes());
  return ir.CreateIntToPtr(code.typed(address, DType::I64).raw(), type);
}

llvm::Align alignment(DType dtype) { return llvm::Align(size_of(dtype)); }

llvm::BasicBlock* new_block(Code::State& state) {
  return llvm::BasicBlock::Create(state.context, "", state.function);
}

}  // namespace

Var::Var(Val initial) : Var(initial.code(), initial) {}

Var::Var(Code& code, Val initial) : code_(&code), dtype_(initial.dtype()), lanes_(initial.lanes()) {
  Code::State& state = code.state();
  slot_ = llvm::IRBuilder<>(state.preamble_end).CreateAlloca(state.type(dtype_, lanes_));
  set(initial);
}

Val Var::get() const {
  Code::State& state = code_->state();
  return {*code_, state.builder.CreateLoad(state.type(dtype_, lanes_), slot_), dtype_};
}

void Var::set(Val value) const {
  code_->state().builder.CreateStore(code_->typed(value, dtype_, lanes_).raw(), slot_);
}

Code::Code() : state_(std::make_unique<State>()) {
  State& s = *state_;
  llvm::Type* word = s.type(DType::I64);
  auto* signature =
      llvm::FunctionType::get(s.type(DType::I32), {s.builder.getPtrTy(), word, word, word}, false);
  s.function = llvm::Function::Create(signature, llvm::Function::ExternalLinkage, "", s.module);
  s.function->addFnAttr(llvm::Attribute::NoUnwind);
  s.builder.SetInsertPoint(new_block(s));
  llvm::BasicBlock* body = new_block(s);
  s.preamble_end = s.builder.CreateBr(body);
  s.builder.SetInsertPoint(body);
}

Code::~Code() = default;

std::unique_ptr<Code::State> Code::finish() {
  state_->builder.CreateRet(state_->builder.getInt32(0));
  return std::move(state_);
}

Val Code::argument(int index) {
  llvm::IRBuilder<> ir(state_->preamble_end);
  llvm::Value* place = ir.CreateConstGEP1_64(ir.getInt64Ty(), state_->function->getArg(0), index);
  return {*this, ir.CreateLoad(ir.getInt64Ty(), place), DType::I64};
}

Val Code::begin() { return {*this, state_->function->getArg(1), DType::I64}; }
Val Code::end() { return {*this, state_->function->getArg(2), DType::I64}; }
Val Code::scratch() { return {*this, state_->function->getArg(3), DType::I64}; }

Val Code::stack(int64_t bytes) {
  llvm::IRBuilder<> ir(state_->preamble_end);
  llvm::AllocaInst* memory = ir.CreateAlloca(llvm::ArrayType::get(ir.getInt8Ty(), bytes));
  memory->setAlignment(llvm::Align(64));
  return {*this, ir.CreatePtrToInt(memory, ir.getInt64Ty()), DType::I64};
}

Val Code::typed(Val value, DType dtype, int lanes) {
  if (!value.is_literal()) return splat(value, lanes);
  llvm::Type* type = state_->type(dtype, lanes);
  const std::optional<int64_t> integer = value.integer();
  if (!type->isFPOrFPVectorTy()) {
    const int64_t whole = integer ? *integer : static_cast<int64_t>(value.real());
    return {*this, llvm::ConstantInt::get(type, whole, true), dtype};
  }
  const double real = integer ? static_cast<double>(*integer) : value.real();
  return {*this, llvm::ConstantFP::get(type, real), dtype};
}

Val Code::lane_numbers(DType dtype, int lanes) {
  Val numbers = typed(0, dtype, lanes);
  for (int i = 1; i < lanes; ++i) numbers = with_lane(numbers, i, typed(i, dtype));
  return numbers;
}

Val Code::mask(const Lanes& lanes) {
  return lane_numbers(DType::I32, lanes.width) < convert(lanes.active, DType::I32);
}

Val Code::load(DType dtype, Val address, const Lanes& lanes) {
  if (dtype == DType::Bool) return ~(load(DType::U8, address, lanes) == 0);
  llvm::IRBuilder<>& ir = state_->builder;
  llvm::Value* from = pointer(*this, address);
  if (const auto active = lanes.active.integer()) {
    llvm::Type* type = state_->type(dtype, static_cast<int>(*active));
    const Val value(*this, ir.CreateAlignedLoad(type, from, alignment(dtype)), dtype);
    return lanes.is_full() ? value : part(value, 0, lanes.width);
  }
  const Val zeros = typed(0, dtype, lanes.width);
  return {*this,
          ir.CreateMaskedLoad(zeros.raw()->getType(), from, alignment(dtype), mask(lanes).raw(),
                              zeros.raw()),
          dtype};
}

void Code::store(Val address, Val value, const Lanes& lanes) {
  if (value.dtype() == DType::Bool) value = convert(value, DType::U8);
  value = typed(value, value.dtype(), lanes.width);
  llvm::IRBuilder<>& ir = state_->builder;
  llvm::Value* to = pointer(*this, address);
  if (const auto active = lanes.active.integer()) {
    if (!lanes.is_full()) value = part(value, 0, static_cast<int>(*active));
    ir.CreateAlignedStore(value.raw(), to, alignment(value.dtype()));
  } else {
    ir.CreateMaskedStore(value.raw(), to, alignment(value.dtype()), mask(lanes).raw());
  }
}

Val Code::load_strided(DType dtype, Val address, Val stride, const Lanes& lanes) {
  if (stride.is(size_of(dtype))) return load(dtype, address, lanes);
  if (!lanes.active.integer()) {
    return gather(dtype, address + lane_numbers(DType::I64, lanes.width) * stride, lanes);
  }
  if (dtype == DType::Bool) return ~(load_strided(DType::U8, address, stride, lanes) == 0);
  Val result = typed(0, dtype, lanes.width);
  for (int i = 0; i < *lanes.active.integer(); ++i) {
    result = with_lane(result, i, load(dtype, address + stride * i));
  }
  return result;
}

void Code::store_strided(Val address, Val stride, Val value, const Lanes& lanes) {
  if (stride.is(size_of(value.dtype()))) return store(address, value, lanes);
  for (int i = 0; i < lanes.width; ++i) {
    when(i < lanes.active, [&] { store(address + stride * i, lane(value, i)); });
  }
}

Val Code::gather(DType dtype, Val addresses, const Lanes& lanes) {
  if (dtype == DType::Bool) return ~(gather(DType::U8, addresses, lanes) == 0);
  const Val zeros = typed(0, dtype, lanes.width);
  llvm::Value* from = pointer(*this, splat(addresses, lanes.width));
  return {*this,
          state_->builder.CreateMaskedGather(zeros.raw()->getType(), from, alignment(dtype),
                                             mask(lanes).raw(), zeros.raw()),
          dtype};
}

void Code::prefetch(Val address) {
  llvm::IRBuilder<>& ir = state_->builder;
  ir.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir.getPtrTy()},
                     {pointer(*this, address), /*read*/ ir.getInt32(0), /*locality*/ ir.getInt32(2),
                      /*data*/ ir.getInt32(1)});
}

void Code::keep_order() {
  state_->builder.CreateFence(llvm::AtomicOrdering::AcquireRelease, llvm::SyncScope::SingleThread);
}

void Code::loop(Val from, Val to, Val step, const std::function<void(Val)>& body) {
  when(from < to, [&] {
    if (from.integer() && to.integer() && step.integer() && (to <= from + step).is(1)) {
      return body(from);
    }
    llvm::IRBuilder<>& ir = state_->builder;
    const Var counter(*this, from);
    llvm::BasicBlock* top = new_block(*state_);
    ir.CreateBr(top);
    ir.SetInsertPoint(top);
    const Val index = counter.get();
    body(index);
    const Val next = index + step;
    counter.set(next);
    llvm::BasicBlock* after = new_block(*state_);
    ir.CreateCondBr((next < to).raw(), top, after);
    ir.SetInsertPoint(after);
  });
}

void Code::do_while(const std::function<Val()>& body) {
  State& s = state();
  auto* top = llvm::BasicBlock::Create(s.context, "", s.function);
  s.builder.CreateBr(top);
  s.builder.SetInsertPoint(top);
  const Val goes_on = body();
  auto* after = llvm::BasicBlock::Create(s.context, "", s.function);
  s.builder.CreateCondBr(goes_on.raw(), top, after);
  s.builder.SetInsertPoint(after);
}

void Code::when(Val condition, const std::function<void()>& then,
                const std::function<void()>& otherwise) {
  if (condition.is_literal()) {
    if (const auto& taken = condition.is(0) ? otherwise : then) taken();
    return;
  }
  llvm::IRBuilder<>& ir = state_->builder;
  llvm::BasicBlock* if_true = new_block(*state_);
  llvm::BasicBlock* after = new_block(*state_);
  llvm::BasicBlock* if_false = otherwise ? new_block(*state_) : after;
  ir.CreateCondBr(condition.raw(), if_true, if_false);
  const auto fill = [&](llvm::BasicBlock* block, const std::function<void()>& emit) {
    ir.SetInsertPoint(block);
    emit();
    ir.CreateBr(after);
  };
  fill(if_true, then);
  if (otherwise) fill(if_false, otherwise);
  ir.SetInsertPoint(after);
}

void Code::rarely(Val condition, const std::function<void()>& then) {
  llvm::BasicBlock* before = state_->builder.GetInsertBlock();
  when(typed(condition, DType::Bool), then);
  before->getTerminator()->setMetadata(
      llvm::LLVMContext::MD_prof, llvm::MDBuilder(state_->context).createUnlikelyBranchWeights());
}

void Code::fail_if(Val condition, int status) {
  llvm::IRBuilder<>& ir = state_->builder;
  llvm::BasicBlock* failure = new_block(*state_);
  llvm::BasicBlock* after = new_block(*state_);
  ir.CreateCondBr(typed(condition, DType::Bool).raw(), failure, after,
                  llvm::MDBuilder(state_->context).createUnlikelyBranchWeights());
  ir.SetInsertPoint(failure);
  ir.CreateRet(ir.getInt32(status));
  ir.SetInsertPoint(after);
}

}  // namespace kiln::cpu
