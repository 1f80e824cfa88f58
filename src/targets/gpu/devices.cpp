#include "targets/gpu/devices.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <tuple>

#include "base/error.h"
#include "targets/gpu/drivers.h"
#include "targets/gpu/pool.h"

namespace kiln::gpu {
namespace {

using Infos = std::vector<DeviceInfo>;

std::atomic<bool> is_child = false;

// Throws if there is none.
Infos devices_of(Api api) {
  refuse_after_fork();
  Infos devices = api == Api::Cuda ? cuda::list() : opencl::list();
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { is_child = true; });
  return devices;
}

// Gathers the reasons for which each driver and device is passed over.
class Search {
 public:
  explicit Search(Objection objection = {}) : objection_(std::move(objection)) {}

  Infos devices(Api api) {
    try {
      return devices_of(api);
    } catch (const Error& error) {
      reasons_.emplace_back(error.what());
      return {};
    }
  }

  Infos gpus(Api api) {
    Infos found = devices(api);
    std::erase_if(found, [&](const DeviceInfo& device) {
      if (device.is_gpu) return false;
      reasons_.push_back(
          format(R"({} is no GPU, and runs only with target "opencl")", device.name));
      return true;
    });
    return found;
  }

  std::optional<DeviceInfo> best(Infos devices) {
    std::ranges::sort(devices, std::greater(), [](const DeviceInfo& device) {
      return std::tuple(device.is_gpu, !device.is_integrated, device.machine.multiprocessors,
                        -device.number);
    });
    for (const DeviceInfo& device : devices) {
      // A processor never stands in for a GPU unasked.
      if (device.is_gpu != devices[0].is_gpu) break;
      const std::string reason = device.defect.empty() ? objection_(device) : device.defect;
      if (reason.empty()) return device;
      reasons_.push_back(format("{} is refused: {}", device.name, reason));
    }
    return std::nullopt;
  }

  std::string reasons() const { return join(reasons_, std::identity(), "; "); }

 private:
  Objection objection_;
  std::vector<std::string> reasons_;
};

Infos joined(Infos first, const Infos& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Infos only(const Infos& devices, int number) {
  if (number < 0 || number >= std::ssize(devices)) {
    int next = 0;
    const auto spell = [&](const DeviceInfo& d) { return format("{} ({})", next++, d.name); };
    fail("there is no device {}; this target has {}", number, join(devices, spell));
  }
  return {devices[number]};
}

DeviceInfo best_gpu(const Objection& objection) {
  Search search(objection);
  // Where CUDA has a device, that is the best, and OpenCL's drivers need not be loaded.
  const Infos cuda = search.gpus(Api::Cuda);
  if (std::optional<DeviceInfo> device = search.best(cuda)) return *device;
  // It lacks NVRTC, which is easily mended. OpenCL would hide that, and be far slower.
  if (std::ranges::any_of(cuda, [](const DeviceInfo& device) { return !device.defect.empty(); }))
    fail(R"({}; to do without CUDA, use target "opencl")", search.reasons());
  if (std::optional<DeviceInfo> device = search.best(search.gpus(Api::OpenCl))) return *device;
  fail("no GPU was found: {}", search.reasons());
}

Infos all_gpus() {
  Search search;
  Infos gpus = search.gpus(Api::Cuda);
  gpus = joined(std::move(gpus), search.gpus(Api::OpenCl));
  if (gpus.empty()) fail("no GPU was found: {}", search.reasons());
  return gpus;
}

}  // namespace

Device::Device() : pool_(std::make_unique<TensorPool>(*this)) {}
Device::~Device() = default;

std::vector<DeviceInfo> list_devices() {
  refuse_after_fork();
  Search search;
  Infos devices = search.devices(Api::Cuda);
  return joined(std::move(devices), search.devices(Api::OpenCl));
}

DeviceInfo choose_device(std::optional<Api> api, std::optional<int> number,
                         const Objection& objection) {
  refuse_after_fork();
  if (!api && !number) return best_gpu(objection);
  const Infos devices = api ? devices_of(*api) : all_gpus();
  Search search(objection);
  const std::optional<DeviceInfo> device = search.best(number ? only(devices, *number) : devices);
  if (!device) throw Error(search.reasons());
  return *device;
}

Device& open_device(std::optional<Api> api, std::optional<int> number) {
  const DeviceInfo info = choose_device(api, number, [](const DeviceInfo&) { return ""; });

  static std::mutex mutex;
  // Never destroyed: at exit, a model may outlive it, and the driver may be gone already.
  static auto& opened = *new std::map<std::pair<Api, int>, std::unique_ptr<Device>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Device>& device = opened[{info.api, info.number}];
  if (!device) device = info.api == Api::Cuda ? cuda::open(info) : opencl::open(info);
  return *device;
}

bool is_forked_child() { return is_child; }

void refuse_after_fork() {
  if (!is_child) return;
  fail(
      "a GPU driver does not survive fork(), and this process was forked from one that had loaded "
      "it; start it with \"spawn\", or fork before the first use of a GPU");
}

}  // namespace kiln::gpu
