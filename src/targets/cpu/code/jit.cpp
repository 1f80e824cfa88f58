#include "targets/cpu/code/jit.h"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include <mutex>
#include <unordered_map>

#include "base/error.h"
#include "runtime/thread_pool.h"
#include "targets/cpu/code/state.h"

namespace kiln::cpu {
namespace {

void check(llvm::Error error) {
  if (error) fail("cannot generate code: {}", llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

void initialise_llvm() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  // The generators choose their own induction variables and instruction order. These passes would
  // undo that, spill accumulators, and take much of the time. This copy of LLVM is private.
  const std::array arguments{"graphkiln", "-disable-lsr", "-enable-misched=false"};
  llvm::cl::ParseCommandLineOptions(arguments.size(), arguments.data());
}

llvm::orc::JITTargetMachineBuilder describe(const Machine& machine) {
  llvm::orc::JITTargetMachineBuilder target{llvm::Triple(machine.triple)};
  target.setCPU(machine.cpu).setFeatures(machine.features);
  target.setCodeGenOptLevel(llvm::CodeGenOptLevel::Default);
  target.setCodeModel(llvm::CodeModel::Small).setRelocationModel(llvm::Reloc::PIC_);
  return target;
}

// Empty if the target cannot write objects.
std::string emit_object(llvm::TargetMachine& target, llvm::Module& module) {
  module.setDataLayout(target.createDataLayout());
  module.setTargetTriple(target.getTargetTriple().str());
  llvm::SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  llvm::MCContext* context = nullptr;
  if (target.addPassesToEmitMC(passes, context, stream)) return {};
  passes.run(module);
  return {bytes.data(), bytes.size()};
}

// Compiles functions on several threads, each with a TargetMachine of its own.
struct Batch {
  std::vector<std::unique_ptr<Code::State>>& sources;
  std::vector<std::unique_ptr<llvm::TargetMachine>> targets;
  std::vector<std::string> objects;
  std::atomic<size_t> next = 0;

  static void work(void* context, int64_t /*begin*/, int64_t /*end*/, int member) {
    auto& batch = *static_cast<Batch*>(context);
    // Functions differ too much in cost for fixed shares.
    for (size_t i = batch.next++; i < batch.sources.size(); i = batch.next++) {
      batch.objects[i] = emit_object(*batch.targets[member], batch.sources[i]->module);
      batch.sources[i].reset();
    }
  }
};

}  // namespace

struct Jit::State {
  Machine machine;
  std::unordered_map<std::string, int> numbers;  // by the function's text
  std::vector<std::unique_ptr<Code::State>> sources;
  std::unique_ptr<llvm::orc::LLJIT> linker;
  std::vector<KernelFunction> functions;
};

Jit::Jit(const Machine& machine) : state_(std::make_unique<State>()) {
  static std::once_flag once;
  std::call_once(once, initialise_llvm);
  state_->machine = machine;
}

Jit::~Jit() = default;

int Jit::add(Code& code) {
  std::unique_ptr<Code::State> source = code.finish();
  std::string text;
  llvm::raw_string_ostream stream(text);
  source->function->print(stream);
  const auto [entry, is_new] = state_->numbers.try_emplace(std::move(text), state_->sources.size());
  if (is_new) {
    source->function->setName(symbol_name(entry->second));
    // Otherwise LLVM splits 512-bit vectors on processors that prefer narrower ones.
    source->function->addFnAttr("prefer-vector-width",
                                std::to_string(8 * state_->machine.vector_bytes));
    state_->sources.push_back(std::move(source));
  }
  return entry->second;
}

std::string Jit::symbol_name(size_t number) { return format("kernel{}", number); }

std::vector<std::string> Jit::compile(int threads) {
  State& s = *state_;
  s.numbers = {};
  if (s.sources.empty()) return {};
  threads = std::min(threads, static_cast<int>(s.sources.size()));
  Batch batch{s.sources};
  batch.objects.resize(s.sources.size());
  for (int i = 0; i < threads; ++i) {
    batch.targets.push_back(checked(describe(s.machine).createTargetMachine()));
  }
  Team(threads).share({Batch::work, &batch, threads});
  if (batch.objects[0].empty()) fail("cannot generate code for {}", s.machine.triple);
  return std::move(batch.objects);
}

void Jit::link(const std::vector<std::string>& objects) {
  State& s = *state_;
  if (objects.empty()) return;
  s.linker =
      checked(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(describe(s.machine)).create());
  s.linker->getMainJITDylib().addGenerator(
      checked(llvm::orc::DynamicLibrarySearchGenerator::Load("libm.so.6", '\0')));
  for (size_t i = 0; i < objects.size(); ++i) {
    check(s.linker->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(objects[i])));
    s.functions.push_back(checked(s.linker->lookup(symbol_name(i))).toPtr<KernelFunction>());
  }
}

KernelFunction Jit::function(int number) const { return state_->functions[number]; }

}  // namespace kiln::cpu
