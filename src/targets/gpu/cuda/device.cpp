#include <map>
#include <mutex>

#include "base/error.h"
#include "targets/gpu/cuda/abilities.h"
#include "targets/gpu/cuda/nvrtc.h"
#include "targets/gpu/cuda/queue.h"
#include "targets/gpu/kernel_limits.h"
#include "targets/gpu/pool.h"

namespace kiln::gpu::cuda {
namespace {

constexpr int kLargestPortableCluster = 8;

int driver_version() {  // 13000 for CUDA 13.0
  int version = 0;
  cu().DriverGetVersion(&version);
  return version;
}

int handle_of(int number) {
  int handle = 0;
  cu().DeviceGet(&handle, number);
  return handle;
}

DeviceInfo describe(int number) {
  const int handle = handle_of(number);
  const auto attribute = [&](DeviceAttribute name) {
    int value = 0;
    cu().DeviceGetAttribute(&value, name, handle);
    return value;
  };
  std::array<char, 256> name{};
  cu().DeviceGetName(name.data(), name.size() - 1, handle);
  size_t memory_bytes = 0;
  cu().DeviceTotalMem_v2(&memory_bytes, handle);
  const int architecture = 10 * attribute(DeviceAttribute::CapabilityMajor) +
                           attribute(DeviceAttribute::CapabilityMinor);
  return {.api = Api::Cuda,
          .machine =
              abilities_of({name.data(), architecture, attribute(DeviceAttribute::Multiprocessors),
                            attribute(DeviceAttribute::MostSharedBytes)}),
          .number = number,
          .name = name.data(),
          .driver = format("CUDA {}.{}", driver_version() / 1000, driver_version() % 1000 / 10),
          .memory_bytes = static_cast<int64_t>(memory_bytes),
          .is_gpu = true,
          .is_integrated = attribute(DeviceAttribute::IsIntegrated) != 0,
          .architecture = architecture};
}

// A device is listed often, so a compiler that was found is not looked for again.
void find_compiler(DeviceInfo& info) try {
  static std::mutex mutex;
  static auto& found = *new std::map<int, std::string>;
  const std::scoped_lock lock(mutex);
  std::string& description = found[info.architecture];
  if (description.empty()) {
    description = Nvrtc(info.architecture, driver_version() / 1000).description();
  }
  info.compiler = description;
} catch (const Error& error) {
  info.defect = error.what();
}

// The context that CUDA's run-time library uses, so that PyTorch's addresses hold in it.
ContextHandle primary_context(int number) {
  ContextHandle context = nullptr;
  cu().DevicePrimaryCtxRetain(&context, handle_of(number));
  return context;
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(DeviceInfo info)
      : info_(std::move(info)),
        nvrtc_(info_.architecture, driver_version() / 1000),
        context_(primary_context(info_.number)),
        overlaps_(info_.machine.overlaps_kernels &&
                  cu().GraphAddDependencies_v2.unchecked != nullptr) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Memory> allocate(int64_t bytes) override {
    const Current current(context_);
    auto memory = std::make_unique<CudaMemory>(context_);
    Status status = cu().MemAlloc_v2.unchecked(memory->address.place(), bytes);
    if (status == kOutOfMemory) {
      pool().clear();
      status = cu().MemAlloc_v2.unchecked(memory->address.place(), bytes);
    }
    if (status == kOutOfMemory) {
      size_t available = 0;
      size_t total = 0;
      cu().MemGetInfo_v2(&available, &total);
      fail_to_allocate(info_, bytes, static_cast<int64_t>(available));
    }
    check(status, cu().MemAlloc_v2.name);
    return memory;
  }

  std::vector<std::unique_ptr<Function>> build(std::span<const KernelSource> sources, int threads,
                                               KernelCache& cache) override {
    return build_each(sources, threads, [&](const KernelSource& source) {
      return load(find_or_compile(source.text, cache), source);
    });
  }

  std::unique_ptr<Queue> make_queue() override { return cuda::make_queue(context_, overlaps_); }

  std::unique_ptr<Memory> allocate_mapped(int64_t bytes) override {
    const Current current(context_);
    auto memory = std::make_unique<MappedMemory>(context_);
    cu().MemHostAlloc(memory->pinned.place(), bytes, kMappedHostMemory);
    cu().MemHostGetDevicePointer_v2(&memory->address, memory->pinned.get(), 0);
    return memory;
  }

  void wait_for_other_libraries() override {
    const Current current(context_);
    cu().CtxSynchronize();
  }

 private:
  // The code is the same for every device of an architecture, and for every driver.
  std::string find_or_compile(const std::string& text, KernelCache& cache) const {
    const std::string key = nvrtc_.description() + "\n" + text;
    if (std::optional<std::string> code = cache.find(key)) return std::move(*code);
    std::string code = nvrtc_.compile(text).code;
    cache.keep(key, code);
    return code;
  }

  std::unique_ptr<Function> load(const std::string& code, const KernelSource& source) const {
    const Current current(context_);
    auto function = std::make_unique<CudaFunction>(context_);
    cu().ModuleLoadData(function->module.place(), code.c_str());
    cu().ModuleGetFunction(&function->handle, function->module.get(), kKernelName);
    expect_within(info_, source, limits_of(function->handle));
    function->threads = source.threads;
    function->shared_bytes = source.local_bytes;
    if (source.local_bytes > 0) {
      cu().FuncSetAttribute(function->handle, FunctionAttribute::MostDynamicSharedBytes,
                            static_cast<int>(source.local_bytes));
    }
    int cluster = 0;
    if (info_.architecture >= 90) {
      cu().FuncGetAttribute(&cluster, FunctionAttribute::RequiredClusterWidth, function->handle);
    }
    if (cluster > kLargestPortableCluster) {
      cu().FuncSetAttribute(function->handle, FunctionAttribute::AllowsNonPortableCluster, 1);
    }
    function->cluster = cluster;
    return function;
  }

  KernelLimits limits_of(FunctionHandle function) const {
    int threads = 0;
    int static_bytes = 0;
    cu().FuncGetAttribute(&threads, FunctionAttribute::MostThreads, function);
    cu().FuncGetAttribute(&static_bytes, FunctionAttribute::StaticSharedBytes, function);
    return {threads, info_.machine.local_bytes - static_bytes};
  }

  DeviceInfo info_;
  Nvrtc nvrtc_;
  ContextHandle context_;
  bool overlaps_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  cu().Init(0);
  int count = 0;
  cu().DeviceGetCount(&count);
  if (count == 0) fail("CUDA has no device");
  std::vector<DeviceInfo> devices(count);
  for (int number = 0; number < count; ++number) devices[number] = describe(number);
  std::ranges::for_each(devices, find_compiler);
  return devices;
}

std::unique_ptr<Device> open(const DeviceInfo& info) { return std::make_unique<CudaDevice>(info); }

}  // namespace kiln::gpu::cuda
