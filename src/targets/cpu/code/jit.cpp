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
#include <utility>

#include "base/digest.h"
#include "base/error.h"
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
struct Source {
  int number;
  unsigned instructions;
  std::unique_ptr<Code::State> code;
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
  std::vector<std::string> objects;  // empty where there is a source
  std::vector<Source> sources;
  std::vector<std::unique_ptr<llvm::TargetMachine>> targets;  // one for each thread
  std::unique_ptr<llvm::orc::LLJIT> linker;
  std::vector<KernelFunction> functions;

  int append(const std::string& name, std::string object) {
    names.push_back(name);
    objects.push_back(std::move(object));
    return numbers[name] = static_cast<int>(names.size()) - 1;
  }

  void compile(Source& source, int thread) {
    if (!targets[thread]) targets[thread] = checked(describe(machine).createTargetMachine());
    std::string& object = objects[source.number];
    object = emit_object(*targets[thread], std::exchange(source.code, nullptr)->module);
    if (object.empty()) fail("cannot generate code for {}", machine.triple);
    if (cache != nullptr) cache->keep(names[source.number], object);
  }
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
  llvm::Function& function = *source->function;
  const std::string name = name_of(function, s.machine);
  if (const std::optional<int> number = find(name)) return *number;
  function.setName(name);
  // Otherwise LLVM splits 512-bit vectors on processors that prefer narrower ones.
  function.addFnAttr("prefer-vector-width", std::to_string(8 * s.machine.vector_bytes));
  s.sources.push_back({s.append(name, ""), function.getInstructionCount(), std::move(source)});
  return s.sources.back().number;
}

std::optional<int> Jit::find(const std::string& name) {
  State& s = *state_;
  if (const auto known = s.numbers.find(name); known != s.numbers.end()) return known->second;
  std::optional<std::string> object = s.cache != nullptr ? s.cache->find(name) : std::nullopt;
  return object ? std::optional(s.append(name, std::move(*object))) : std::nullopt;
}

const std::string& Jit::symbol_name(size_t number) const { return state_->names[number]; }

Jobs Jit::compile(int threads) {
  State& s = *state_;
  s.targets.resize(threads);
  std::ranges::sort(s.sources, std::greater{}, &Source::instructions);
  Jobs jobs;
  for (Source& source : s.sources) {
    jobs.emplace_back([&s, &source](int thread) { s.compile(source, thread); });
  }
  return jobs;
}

const std::vector<std::string>& Jit::objects() const { return state_->objects; }

void Jit::link() {
  State& s = *state_;
  const std::vector<std::string> objects = std::move(s.objects);
  s.numbers = {};
  s.targets.clear();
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
