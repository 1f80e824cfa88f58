#include "targets/gpu/cuda/nvrtc.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <vector>

#include "base/error.h"
#include "targets/gpu/shared_library.h"

namespace kiln::gpu::cuda {
namespace {

constexpr int kOldestMajor = 12;
constexpr int kNewestMajor = 13;

using Program = struct NvrtcProgram*;

// From nvrtc.h. Each gives 0 for success.
struct EntryPoints {
  SharedLibrary library;

#define KILN_ENTRY(name, ...) int (*name)(__VA_ARGS__) = library.require("nvrtc" #name)
  KILN_ENTRY(Version, int* major, int* minor);
  KILN_ENTRY(GetNumSupportedArchs, int* count);
  KILN_ENTRY(GetSupportedArchs, int* architectures);
  KILN_ENTRY(CreateProgram, Program*, const char* source, const char* name, int header_count,
             const char* const* headers, const char* const* header_names);
  KILN_ENTRY(DestroyProgram, Program*);
  KILN_ENTRY(CompileProgram, Program, int flag_count, const char* const* flags);
  KILN_ENTRY(GetProgramLogSize, Program, size_t*);
  KILN_ENTRY(GetProgramLog, Program, char*);
  KILN_ENTRY(GetCUBINSize, Program, size_t*);
  KILN_ENTRY(GetCUBIN, Program, char*);
  KILN_ENTRY(GetPTXSize, Program, size_t*);
  KILN_ENTRY(GetPTX, Program, char*);
#undef KILN_ENTRY
  const char* (*GetErrorString)(int) = library.require("nvrtcGetErrorString");

  void check(int status) const {
    if (status != 0) fail("NVRTC failed: {}", GetErrorString(status));
  }

  std::string read(Program program, int (*get_size)(Program, size_t*),
                   int (*get)(Program, char*)) const {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  }

  // The newest architecture that it knows, up to `limit`; 0 if all are newer.
  int nearest_architecture(int limit) const {
    int count = 0;
    check(GetNumSupportedArchs(&count));
    std::vector<int> known(count);
    check(GetSupportedArchs(known.data()));
    std::erase_if(known, [&](int architecture) { return architecture > limit; });
    return known.empty() ? 0 : std::ranges::max(known);
  }
};

// The system's search path, pip's wheels beside this package, and then the toolkit.
std::vector<std::string> folders_to_search() {
  const std::string package = folder_of(&kOldestMajor);  // site-packages/graphkiln/lib
  std::vector<std::string> folders{"", package + "/../../nvidia/cu13/lib/",
                                   package + "/../../nvidia/cuda_nvrtc/lib/"};
  for (const char* toolkit :
       std::initializer_list<const char*>{std::getenv("CUDA_HOME"), "/usr/local/cuda"}) {
    if (toolkit == nullptr) continue;
    folders.push_back(format("{}/lib64/", toolkit));
    folders.push_back(format("{}/lib/", toolkit));
  }
  return folders;
}

std::optional<SharedLibrary> find_library(int major) {
  for (const std::string& folder : folders_to_search()) {
    if (auto library = SharedLibrary::open(format("{}libnvrtc.so.{}", folder, major))) {
      return library;
    }
  }
  return std::nullopt;
}

EntryPoints load(int architecture, int driver_major) {
  // CUDA 13 dropped the devices before Turing.
  const int newest = architecture < 75 ? kOldestMajor : std::min(driver_major, kNewestMajor);
  for (int major = newest; major >= kOldestMajor; --major) {
    if (std::optional<SharedLibrary> library = find_library(major)) return {std::move(*library)};
  }
  fail(
      "NVRTC, which compiles for CUDA, is not installed (libnvrtc.so.{} cannot be loaded); run "
      "`pip install {}`, or set CUDA_HOME to a CUDA toolkit",
      newest, newest == kOldestMajor ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc~=13.0");
}

}  // namespace

struct Nvrtc::State {
  EntryPoints api;
  bool makes_cubin;
  std::vector<std::string> flags;
  std::string description;
};

Nvrtc::Nvrtc(int architecture, int driver_major) {
  const EntryPoints api = load(architecture, driver_major);
  int major = 0;
  int minor = 0;
  api.check(api.Version(&major, &minor));
  // NVRTC loads this by its bare name, which is not enough outside the system's search path.
  SharedLibrary::open(format("{}/libnvrtc-builtins.so.{}.{}",
                             folder_of(reinterpret_cast<const void*>(api.Version)), major, minor));

  const int known = api.nearest_architecture(architecture);
  if (known == 0) fail("NVRTC {}.{} cannot compile for sm_{}", major, minor, architecture);
  const bool makes_cubin = known == architecture;
  // The code runs on this architecture alone, so it may use what only Hopper has.
  const std::string target =
      makes_cubin ? format("sm_{}{}", known, known == 90 ? "a" : "") : format("compute_{}", known);
  // By default, division and square root are correctly rounded, and subnormals are kept.
  std::vector<std::string> flags{"--gpu-architecture=" + target, "--std=c++17",
                                 "--device-as-default-execution-space", "--ptxas-options=-v"};
  // Its own cache would only repeat ours.
  if (std::pair(major, minor) >= std::pair(12, 9)) flags.emplace_back("--no-cache");
  std::string description =
      format("NVRTC {}.{} {}", major, minor, join(flags, std::identity(), " "));
  state_ =
      std::make_unique<State>(State{api, makes_cubin, std::move(flags), std::move(description)});
}

Nvrtc::~Nvrtc() = default;

const std::string& Nvrtc::description() const { return state_->description; }

Compiled Nvrtc::compile(const std::string& source) const {
  const EntryPoints& api = state_->api;
  Program program = nullptr;
  api.check(api.CreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, api.DestroyProgram);

  std::vector<const char*> flags(state_->flags.size());
  std::ranges::transform(state_->flags, flags.begin(), [](auto& flag) { return flag.c_str(); });
  const int status = api.CompileProgram(program, static_cast<int>(flags.size()), flags.data());
  std::string log = api.read(program, api.GetProgramLogSize, api.GetProgramLog);
  std::erase(log, '\0');
  if (status != 0) {
    fail("a kernel does not compile with {}: {}\n{}", description(), api.GetErrorString(status),
         log);
  }
  return {state_->makes_cubin ? api.read(program, api.GetCUBINSize, api.GetCUBIN)
                              : api.read(program, api.GetPTXSize, api.GetPTX),
          std::move(log)};
}

}  // namespace kiln::gpu::cuda
