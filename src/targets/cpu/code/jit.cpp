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

#include "base/digest.h"
#include "base/error.h"
#include "runtime/thread_pool.h"
#include "targets/cpu/code/fingerprint.h"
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
  const std::array arguments{"graphkiln", "-disable-lsr", "-enable-misched=false",
#ifdef __x86_64__
                             "-x86-machine-combiner=false"
#endif
  };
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

// A function that the cache lacks.
struct Job {
  int number;
  std::unique_ptr<Code::State> source;
};

// Compiles functions on several threads, each with a TargetMachine of its own.
struct Batch {
  std::vector<Job> jobs;
  std::vector<std::string> objects;  // by number
  std::vector<std::unique_ptr<llvm::TargetMachine>> targets;
  std::atomic<size_t> next = 0;

  static void work(void* context, int64_t /*begin*/, int64_t /*end*/, int member) {
    auto& batch = *static_cast<Batch*>(context);
    // Functions differ too much in cost for fixed shares.
    for (size_t i = batch.next++; i < batch.jobs.size(); i = batch.next++) {
      Job& job = batch.jobs[i];
      batch.objects[job.number] = emit_object(*batch.targets[member], job.source->module);
      job.source.reset();
    }
  }
};

// Stands for all that shapes a function's machine code, and so can be its name and its key.
std::string name_of(const llvm::Function& function, const Machine& machine) {
  const std::string processor =
      format("{} {} {} {}\n", machine.triple, machine.cpu, machine.features, machine.vector_bytes);
  return "kernel_" + hexadecimal(Digest().add(processor).add(fingerprint(function)).bytes());
}

}  // namespace

struct Jit::State {
  Machine machine;
  KernelCache* cache = nullptr;
  std::unordered_map<std::string, int> numbers;  // by name
  std::vector<std::string> names;
  std::vector<std::string> objects;  // empty where there is a job
  std::vector<Job> jobs;
  std::unique_ptr<llvm::orc::LLJIT> linker;
  std::vector<KernelFunction> functions;
};

Jit::Jit(const Machine& machine, KernelCache* cache) : state_(std::make_unique<State>()) {
  static std::once_flag once;
  std::call_once(once, initialise_llvm);
  state_->machine = machine;
  state_->cache = cache;
}

Jit::~Jit() = default;

int Jit::add(Code& code) {
  State& s = *state_;
  std::unique_ptr<Code::State> source = code.finish();
  const auto [entry, is_new] =
      s.numbers.try_emplace(name_of(*source->function, s.machine), s.names.size());
  const auto& [name, number] = *entry;
  if (!is_new) return number;

  s.names.push_back(name);
  s.objects.push_back(s.cache != nullptr ? s.cache->find(name).value_or("") : "");
  if (s.objects.back().empty()) {
    source->function->setName(name);
    // Otherwise LLVM splits 512-bit vectors on processors that prefer narrower ones.
    source->function->addFnAttr("prefer-vector-width", std::to_string(8 * s.machine.vector_bytes));
    s.jobs.push_back({number, std::move(source)});
  }
  return number;
}

const std::string& Jit::symbol_name(size_t number) const { return state_->names[number]; }

std::vector<std::string> Jit::compile(int threads) {
  State& s = *state_;
  s.numbers = {};
  Batch batch{std::move(s.jobs), std::move(s.objects)};
  threads = std::min(threads, static_cast<int>(batch.jobs.size()));
  for (int i = 0; i < threads; ++i) {
    batch.targets.push_back(checked(describe(s.machine).createTargetMachine()));
  }
  if (threads > 0) Team(threads).share({Batch::work, &batch, threads});
  for (const Job& job : batch.jobs) {
    const std::string& object = batch.objects[job.number];
    if (object.empty()) fail("cannot generate code for {}", s.machine.triple);
    if (s.cache != nullptr) s.cache->keep(s.names[job.number], object);
  }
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
