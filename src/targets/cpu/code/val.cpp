#include "targets/cpu/code/val.h"

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>

#include "targets/cpu/code/state.h"

namespace kiln::cpu {
namespace {

using llvm::CmpInst;
using llvm::Instruction;

llvm::IRBuilder<>& builder(Val value) { return value.code().state().builder; }

Val like(Val model, llvm::Value* value) { return {model.code(), value, model.dtype()}; }

// Gives both one type and as many lanes. At least one is no literal.
void unify(Val& a, Val& b) {
  const Val model = a.is_literal() ? b : a;
  const int lanes = std::max(a.lanes(), b.lanes());
  a = model.code().typed(a, model.dtype(), lanes);
  b = model.code().typed(b, model.dtype(), lanes);
}

template <class Choice>
Choice by_kind(DType dtype, Choice for_float, Choice for_signed, Choice for_unsigned) {
  if (is_float(dtype)) return for_float;
  return is_signed(dtype) ? for_signed : for_unsigned;
}

Val binary(Val a, Val b, Instruction::BinaryOps for_float, Instruction::BinaryOps for_signed,
           Instruction::BinaryOps for_unsigned) {
  unify(a, b);
  const auto op = by_kind(a.dtype(), for_float, for_signed, for_unsigned);
  return like(a, builder(a).CreateBinOp(op, a.raw(), b.raw()));
}

Val binary(Val a, Val b, Instruction::BinaryOps op) { return binary(a, b, op, op, op); }

Val compare(Val a, Val b, CmpInst::Predicate for_float, CmpInst::Predicate for_signed,
            CmpInst::Predicate for_unsigned) {
  unify(a, b);
  const auto predicate = by_kind(a.dtype(), for_float, for_signed, for_unsigned);
  return {a.code(), builder(a).CreateCmp(predicate, a.raw(), b.raw()), DType::Bool};
}

Val intrinsic(llvm::Intrinsic::ID id, Val x) {
  return like(x, builder(x).CreateUnaryIntrinsic(id, x.raw()));
}

// The even or the odd lanes of `a`, and then those of `b`.
Val every_other(Val a, Val b, int first) {
  return like(a, builder(a).CreateShuffleVector(a.raw(), b.raw(),
                                                llvm::createStrideMask(first, 2, a.lanes())));
}

bool both_known(Val a, Val b) { return a.integer() && b.integer(); }

}  // namespace

Val::Val(Code& code, llvm::Value* value, DType dtype)
    : code_(&code), value_(value), dtype_(dtype) {}

int Val::lanes() const {
  if (is_literal()) return 1;
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value_->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

std::optional<int64_t> Val::integer() const {
  if (is_literal() && dtype_ == DType::I64) return integer_;
  return std::nullopt;
}

Val operator+(Val a, Val b) {
  if (both_known(a, b)) return *a.integer() + *b.integer();
  if (a.is(0)) return b;
  if (b.is(0)) return a;
  return binary(a, b, Instruction::FAdd, Instruction::Add, Instruction::Add);
}

Val operator-(Val a, Val b) {
  if (both_known(a, b)) return *a.integer() - *b.integer();
  if (b.is(0)) return a;
  return binary(a, b, Instruction::FSub, Instruction::Sub, Instruction::Sub);
}

Val operator*(Val a, Val b) {
  if (both_known(a, b)) return *a.integer() * *b.integer();
  if (a.is(0) || b.is(1)) return a;
  if (b.is(0) || a.is(1)) return b;
  return binary(a, b, Instruction::FMul, Instruction::Mul, Instruction::Mul);
}

Val operator/(Val a, Val b) {
  const Val result = binary(a, b, Instruction::FDiv, Instruction::SDiv, Instruction::UDiv);
  if (!is_float(result.dtype()) || result.lanes() == 1) return result;
  // LLVM 19 takes 0 / 0 for 0 in lanes that it knows, as in a tail, and would drop their masking.
  return intrinsic(llvm::Intrinsic::arithmetic_fence, result);
}

Val operator%(Val a, Val b) {
  return binary(a, b, Instruction::FRem, Instruction::SRem, Instruction::URem);
}

Val operator-(Val a) {
  return is_float(a.dtype()) ? like(a, builder(a).CreateFNeg(a.raw())) : Val(0) - a;
}

Val operator&(Val a, Val b) {
  return both_known(a, b) ? *a.integer() & *b.integer() : binary(a, b, Instruction::And);
}

Val operator|(Val a, Val b) {
  return both_known(a, b) ? *a.integer() | *b.integer() : binary(a, b, Instruction::Or);
}

Val operator^(Val a, Val b) { return binary(a, b, Instruction::Xor); }
Val operator~(Val a) { return like(a, builder(a).CreateNot(a.raw())); }
Val operator<<(Val a, Val b) { return binary(a, b, Instruction::Shl); }

Val operator>>(Val a, Val b) {
  return binary(a, b, Instruction::AShr, Instruction::AShr, Instruction::LShr);
}

Val operator<(Val a, Val b) {
  if (both_known(a, b)) return *a.integer() < *b.integer() ? 1 : 0;
  return compare(a, b, CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT);
}

Val operator<=(Val a, Val b) {
  if (both_known(a, b)) return *a.integer() <= *b.integer() ? 1 : 0;
  return compare(a, b, CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE);
}

Val operator==(Val a, Val b) {
  if (both_known(a, b)) return *a.integer() == *b.integer() ? 1 : 0;
  return compare(a, b, CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, CmpInst::ICMP_EQ);
}

Val select(Val condition, Val if_true, Val if_false) {
  if (condition.is_literal()) return condition.is(0) ? if_false : if_true;
  Code& code = condition.code();
  const DType dtype = if_true.is_literal() ? if_false.dtype() : if_true.dtype();
  const int lanes = std::max({condition.lanes(), if_true.lanes(), if_false.lanes()});
  llvm::Value* a = code.typed(if_true, dtype, lanes).raw();
  llvm::Value* b = code.typed(if_false, dtype, lanes).raw();
  return {code, builder(condition).CreateSelect(splat(condition, lanes).raw(), a, b), dtype};
}

Val quotient(Val index, Val size) {
  if (index.is(0) || size.is(0)) return 0;  // code for an empty axis never runs
  if (size.is(1)) return index;
  if (both_known(index, size)) return *index.integer() / *size.integer();
  return binary(index, size, Instruction::UDiv);
}

Val in_range(Val index, Val size) {
  if (both_known(index, size)) return (index >= 0) & (index < size);
  return compare(index, size, CmpInst::ICMP_ULT, CmpInst::ICMP_ULT, CmpInst::ICMP_ULT);
}

Val multiply_add(Val a, Val b, Val c) {
  unify(a, b);
  if (!is_float(a.dtype())) return a * b + c;
  unify(a, c);
  unify(a, b);
  return like(a, builder(a).CreateIntrinsic(llvm::Intrinsic::fmuladd, {a.raw()->getType()},
                                            {a.raw(), b.raw(), c.raw()}));
}

Val is_nan(Val x) { return {x.code(), builder(x).CreateFCmpUNO(x.raw(), x.raw()), DType::Bool}; }

bool is_number_constant(Val x) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantFP>(x.raw());
  return constant != nullptr && !constant->isNaN();
}

Val abs(Val x) {
  if (is_float(x.dtype())) return intrinsic(llvm::Intrinsic::fabs, x);
  return select(x < 0, -x, x);
}

Val sqrt(Val x) { return intrinsic(llvm::Intrinsic::sqrt, x); }
Val floor(Val x) { return intrinsic(llvm::Intrinsic::floor, x); }
Val ceil(Val x) { return intrinsic(llvm::Intrinsic::ceil, x); }
Val round_to_even(Val x) { return intrinsic(llvm::Intrinsic::roundeven, x); }

Val convert(Val x, DType to) {
  if (x.is_literal()) return x;
  llvm::Type* type = x.code().state().type(to, x.lanes());
  const auto op = llvm::CastInst::getCastOpcode(x.raw(), is_signed(x.dtype()), type, is_signed(to));
  return {x.code(), builder(x).CreateCast(op, x.raw(), type), to};
}

Val reinterpret(Val x, DType to) {
  return {x.code(), builder(x).CreateBitCast(x.raw(), x.code().state().type(to, x.lanes())), to};
}

Val splat(Val x, int lanes) {
  if (x.lanes() >= lanes) return x;
  return like(x, builder(x).CreateVectorSplat(lanes, x.raw()));
}

Val lane(Val vector, int index) {
  if (vector.lanes() == 1) return vector;
  return like(vector, builder(vector).CreateExtractElement(vector.raw(), index));
}

Val with_lane(Val vector, int index, Val element) {
  if (vector.lanes() == 1) return element;
  return like(vector, builder(vector).CreateInsertElement(vector.raw(), element.raw(), index));
}

Val part(Val vector, int first, int lanes) {
  if (lanes == 1) return lane(vector, first);
  if (vector.lanes() == 1) {
    return with_lane(vector.code().typed(0, vector.dtype(), lanes), 0, vector);
  }
  llvm::SmallVector<int, 16> order;
  for (int i = 0; i < lanes; ++i) order.push_back(std::min(first + i, vector.lanes()));
  llvm::Value* zeros = llvm::Constant::getNullValue(vector.raw()->getType());
  return like(vector, builder(vector).CreateShuffleVector(vector.raw(), zeros, order));
}

Val joined(const std::vector<Val>& vectors) {
  if (vectors.size() == 1) return vectors[0];
  llvm::SmallVector<llvm::Value*, 4> parts;
  for (const Val vector : vectors) parts.push_back(vector.raw());
  return like(vectors[0], llvm::concatenateVectors(builder(vectors[0]), parts));
}

Val shuffled(Val vector, const std::vector<int>& order) {
  return like(vector, builder(vector).CreateShuffleVector(vector.raw(), order));
}

std::vector<Val> transposed(std::vector<Val> rows) {
  const size_t half = rows.size() / 2;
  for (size_t round = 1; round < rows.size(); round *= 2) {
    const std::vector<Val> before = rows;
    for (size_t i = 0; i < half; ++i) {
      rows[i] = every_other(before[2 * i], before[2 * i + 1], 0);
      rows[half + i] = every_other(before[2 * i], before[2 * i + 1], 1);
    }
  }
  return rows;
}

Val sum_each(std::vector<Val> rows) {
  for (size_t count = rows.size() / 2; count > 0; count /= 2) {
    for (size_t i = 0; i < count; ++i) {
      rows[i] = every_other(rows[2 * i], rows[2 * i + 1], 0) +
                every_other(rows[2 * i], rows[2 * i + 1], 1);
    }
  }
  return rows[0];
}

Val any(Val mask) {
  if (mask.lanes() == 1) return mask;
  llvm::IRBuilder<>& ir = builder(mask);
  return like(mask, ir.CreateIsNotNull(ir.CreateBitCast(mask.raw(), ir.getIntNTy(mask.lanes()))));
}

Val call_libm(const char* name, Val x, std::optional<Val> y) {
  if (y) unify(x, *y);
  Code::State& state = x.code().state();
  const llvm::SmallVector<llvm::Type*, 2> parameters(y ? 2 : 1, state.type(DType::F64));
  const llvm::FunctionCallee function = state.module.getOrInsertFunction(
      name, llvm::FunctionType::get(state.type(DType::F64), parameters, false));
  Val result = x;
  for (int i = 0; i < x.lanes(); ++i) {
    llvm::SmallVector<llvm::Value*, 2> arguments{convert(lane(x, i), DType::F64).raw()};
    if (y) arguments.push_back(convert(lane(*y, i), DType::F64).raw());
    const Val value(x.code(), state.builder.CreateCall(function, arguments), DType::F64);
    result = with_lane(result, i, convert(value, x.dtype()));
  }
  return result;
}

}  // namespace kiln::cpu
