#include "targets/cpu/aarch64.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "targets/cpu/harness.h"

// NOLINTBEGIN(readability-identifier-naming): the library itself knows only the host's processor.
extern "C" void LLVMInitializeAArch64TargetInfo();
extern "C" void LLVMInitializeAArch64Target();
extern "C" void LLVMInitializeAArch64TargetMC();
extern "C" void LLVMInitializeAArch64AsmPrinter();
// NOLINTEND(readability-identifier-naming)

namespace kiln::testing {
namespace {

// One run of a program, as assembly that calls each kernel and writes the results to stdout.
class Replay {
 public:
  explicit Replay(Bindings bindings) : bindings_(std::move(bindings)) {
    std::string name = std::filesystem::temp_directory_path() / "graphkiln-XXXXXX";
    folder_ = mkdtemp(name.data());
  }
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay() { std::filesystem::remove_all(folder_); }

  void add_object(const std::string& bytes) { write(format("{}.o", objects_++), bytes); }

  void set(const Buffer& buffer, const Tensor& contents) {
    const std::string& label = labels_[&buffer] = format("buffer{}", labels_.size());
    write(label, {contents.data<char>(), static_cast<size_t>(contents.byte_count())});
    data_ += format(".balign 64\n{0}: .incbin \"{0}\"\n", label);
  }

  void call(const KernelCall& call, const std::string& symbol) {
    const int64_t items = call.launch.items.evaluate(bindings_);
    if (items <= 0) return;
    std::string arguments;
    for (const auto& [buffer, value] : call.launch.arguments) {
      arguments +=
          format(".quad {} + {}\n", buffer ? label_of(*buffer) : "0", value.evaluate(bindings_));
    }
    data_ += format(".balign 64\narguments{}:\n{}", calls_, arguments);
    scratch_bytes_ = std::max(scratch_bytes_, call.launch.scratch_bytes.evaluate(bindings_));
    text_ += format(
        "ldr x0, =arguments{}\nmov x1, 0\nldr x2, ={}\nldr x3, =scratch\nstr xzr, [x3]\nbl {}\n"
        "cbnz w0, leave\n",
        calls_++, items, symbol);
  }

  Tensors run(const std::vector<View>& views) {
    Tensors results;
    for (const View& view : views) {
      results.emplace_back(view.dtype(), evaluate(view.shape, bindings_));
      text_ += format("mov x0, 1\nldr x1, ={}\nldr x2, ={}\nmov x8, {}\nsvc 0\n",
                      label_of(*view.buffer), results.back().byte_count(), kWrite);
    }
    write("main.s", format(".globl _start\n_start:\n{}mov x0, 0\nleave: mov x8, {}\nsvc 0\n"
                           "{}.data\n{}.balign 64\nscratch: .zero {}\n",
                           text_, kExit, libm_stubs(), data_, scratch_bytes_));
    const std::string command = format(
        "cd '{}' && clang-19 --target=aarch64-linux-gnu -nostdlib -static -fuse-ld=lld *.[so] && "
        "qemu-aarch64 a.out > results",
        folder_.string());
    if (std::system(command.c_str()) != 0) fail("this failed: {}", command);
    std::ifstream file(folder_ / "results", std::ios::binary);
    for (Tensor& result : results) file.read(result.mutable_data<char>(), result.byte_count());
    return results;
  }

 private:
  static constexpr int kWrite = 64;  // system calls
  static constexpr int kExit = 93;

  // There is no C library to link, so a kernel that does call one of its functions fails the run.
  static std::string libm_stubs() {
    std::string text;
    for (const char* name : {"sin", "cos", "tan", "fmod"})
      text += format(".globl {0}\n{0}:\n", name);
    return text + "mov x0, 1\nb leave\n";
  }

  void write(const std::string& name, std::string_view bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
  }

  const std::string& label_of(const Buffer& buffer) {
    if (!labels_.contains(&buffer)) {
      set(buffer,
          buffer.kind == Buffer::Kind::Constant
              ? buffer.contents
              : random_tensor(buffer.type.dtype, evaluate(buffer.type.shape, bindings_), 0));
    }
    return labels_.at(&buffer);
  }

  Bindings bindings_;
  std::filesystem::path folder_;
  std::map<const Buffer*, std::string> labels_;
  std::string text_;
  std::string data_;
  int objects_ = 0;
  int calls_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

cpu::Machine neon_machine() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  return {"aarch64-unknown-linux-gnu", "cortex-a72", "+neon", 16, 32};
}

cpu::Machine dot_product_machine() {
  cpu::Machine machine = neon_machine();
  machine.features += ",+dotprod";
  machine.byte_products = DType::I8;
  return machine;
}

Tensors run_on_aarch64(const Recipe& recipe, const Tensors& inputs, const cpu::Machine& machine) {
  const Generated generated(recipe, {.machine = machine});
  const auto& [model, jit, program, count] = generated;
  Replay replay(model.bindings(inputs));
  for (size_t i = 0; i < inputs.size(); ++i) replay.set(*program.parameters[i], inputs[i]);
  for (const Step& step : program.segments[0].steps) {
    const auto* call = std::get_if<KernelCall>(&step.call);
    if (call == nullptr) {
      fail("AArch64 cannot replay {}, which runs on the host; use expect_on(every_target(), ...)",
           std::get<HostCall>(step.call).op.name());
    }
    replay.call(*call, jit.symbol_name(call->function));
  }
  for (const std::string& object : jit.objects()) replay.add_object(object);
  return replay.run(program.results);
}

}  // namespace kiln::testing
