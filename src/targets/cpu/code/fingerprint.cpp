#include "targets/cpu/code/fingerprint.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/raw_ostream.h>

#include <vector>

namespace kiln::cpu {
namespace {

using llvm::dyn_cast;
using llvm::isa;

// Spells what is common by its fields, and leaves everything else to LLVM's printer, so that a
// generator that starts to use something new is slower to key but never wrong.
class Fingerprint {
 public:
  explicit Fingerprint(const llvm::Function& function) {
    numbers_.reserve(2 * function.getInstructionCount());
    // These come first, since a branch can name what lies ahead.
    for (const llvm::Argument& argument : function.args()) is_new(&argument);
    for (const llvm::BasicBlock& block : function) {
      is_new(&block);
      for (const llvm::Instruction& instruction : block) is_new(&instruction);
    }
    for (const llvm::BasicBlock& block : function) {
      for (const llvm::Instruction& instruction : block) add_instruction(instruction);
    }
  }

  std::string bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof words_[0]};
  }

 private:
  void add(uint64_t word) { words_.push_back(word); }

  void add_text(llvm::StringRef text) {
    add(text.size());
    words_.insert(words_.end(), text.begin(), text.end());
  }

  template <class Printable>
  void add_printed(const Printable& item) {
    std::string text;
    llvm::raw_string_ostream(text) << item;
    add_text(text);
  }

  // Adds the number of a value or a type, which needs spelling out only where it first appears.
  bool is_new(const void* item) {
    const auto [entry, inserted] = numbers_.try_emplace(item, numbers_.size());
    add(entry->second);
    return inserted;
  }

  void add_type(const llvm::Type* type) {
    if (is_new(type)) add_printed(*type);
  }

  void add_value(const llvm::Value* value) {
    if (!is_new(value)) return;
    add(value->getValueID());
    add_type(value->getType());
    const auto* integer = dyn_cast<llvm::ConstantInt>(value);
    if (integer != nullptr && integer->getBitWidth() <= 64) {
      add(integer->getZExtValue());
    } else if (const auto* real = dyn_cast<llvm::ConstantFP>(value)) {
      add(real->getValue().bitcastToAPInt().getZExtValue());
    } else if (const auto* data = dyn_cast<llvm::ConstantDataSequential>(value)) {
      add_text(data->getRawDataValues());
    } else if (const auto* vector = dyn_cast<llvm::ConstantVector>(value)) {
      for (const llvm::Value* element : vector->operand_values()) add_value(element);
    } else if (isa<llvm::Function>(value)) {
      add_text(value->getName());
    } else if (!isa<llvm::ConstantAggregateZero, llvm::UndefValue>(value)) {
      add_printed(*value);
    }
  }

  void add_instruction(const llvm::Instruction& instruction) {
    add(instruction.getOpcode());
    add(instruction.getRawSubclassOptionalData());  // fast-math and overflow flags
    add_type(instruction.getType());
    add(instruction.getNumOperands());
    for (const llvm::Value* operand : instruction.operand_values()) add_value(operand);
    const bool is_spelled = add_fields(instruction) && !instruction.hasMetadata();
    add(is_spelled ? 1 : 0);
    if (!is_spelled) add_printed(instruction);
  }

  // Adds what an instruction has besides its operands, and tells whether that was all of it.
  bool add_fields(const llvm::Instruction& instruction) {
    if (const auto* load = dyn_cast<llvm::LoadInst>(&instruction)) {
      add(load->getAlign().value());
      return load->isSimple();
    }
    if (const auto* store = dyn_cast<llvm::StoreInst>(&instruction)) {
      add(store->getAlign().value());
      return store->isSimple();
    }
    if (const auto* call = dyn_cast<llvm::CallInst>(&instruction)) {
      return call->getAttributes().isEmpty() && call->getCallingConv() == llvm::CallingConv::C &&
             !call->isTailCall() && !call->hasOperandBundles();
    }
    if (const auto* comparison = dyn_cast<llvm::CmpInst>(&instruction)) {
      add(comparison->getPredicate());
    } else if (const auto* shuffle = dyn_cast<llvm::ShuffleVectorInst>(&instruction)) {
      for (const int lane : shuffle->getShuffleMask()) add(lane);
    } else if (const auto* slot = dyn_cast<llvm::AllocaInst>(&instruction)) {
      add_type(slot->getAllocatedType());
      add(slot->getAlign().value());
    } else if (const auto* element = dyn_cast<llvm::GetElementPtrInst>(&instruction)) {
      add_type(element->getSourceElementType());
    } else if (const auto* fence = dyn_cast<llvm::FenceInst>(&instruction)) {
      add(static_cast<uint64_t>(fence->getOrdering()));
      add(fence->getSyncScopeID());
    } else {
      return isa<llvm::BinaryOperator, llvm::UnaryOperator, llvm::CastInst, llvm::SelectInst,
                 llvm::ExtractElementInst, llvm::InsertElementInst, llvm::BranchInst,
                 llvm::ReturnInst>(instruction);
    }
    return true;
  }

  llvm::DenseMap<const void*, uint64_t> numbers_;
  std::vector<uint64_t> words_;
};

}  // namespace

std::string fingerprint(const llvm::Function& function) { return Fingerprint(function).bytes(); }

}  // namespace kiln::cpu
