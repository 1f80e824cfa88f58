#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <tuple>

#include "base/error.h"
#include "targets/gpu/drivers.h"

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

// The devices of some drivers, and for each driver without one, the reason.
struct Survey {
  void add(Api api) {
    try {
      std::ranges::move(devices_of(api), std::back_inserter(devices));
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
    }
  }

  Infos devices;
  std::vector<std::string> reasons;
};

Infos find_gpus(bool wants_all) {
  Survey survey;
  survey.add(Api::Cuda);
  // Where CUDA has a device, that is the best, and OpenCL's drivers need not be loaded.
  if (wants_all || survey.devices.empty()) survey.add(Api::OpenCl);
  std::erase_if(survey.devices, [&](const DeviceInfo& device) {
    if (device.is_gpu) return false;
    survey.reasons.push_back(
        format(R"({} is no GPU, and runs only with target "opencl")", device.name));
    return true;
  });
  if (survey.devices.empty()) {
    fail("no GPU was found: {}", join(survey.reasons, std::identity(), "; "));
  }
  return survey.devices;
}

DeviceInfo choose(const Infos& devices, std::optional<int> number) {
  if (!number) {
    return *std::ranges::max_element(devices, {}, [](const DeviceInfo& device) {
      return std::tuple(device.is_gpu, !device.is_integrated, device.machine.multiprocessors);
    });
  }
  if (*number < 0 || *number >= std::ssize(devices)) {
    int next = 0;
    const auto spell = [&](const DeviceInfo& d) { return format("{} ({})", next++, d.name); };
    fail("there is no device {}; this target has {}", *number, join(devices, spell));
  }
  return devices[*number];
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
  refuse_after_fork();
  Survey survey;
  survey.add(Api::Cuda);
  survey.add(Api::OpenCl);
  return survey.devices;
}

std::vector<DeviceInfo> usable_gpus() {
  if (is_forked_child()) return {};
  // Found once, since a caller may ask for each tensor that it binds.
  static const Infos usable = [] {
    Infos devices = list_devices();
    std::erase_if(devices, [](const DeviceInfo& info) {
      return !info.is_gpu || (info.api == Api::Cuda && !cuda::has_compiler(info));
    });
    return devices;
  }();
  return usable;
}

Device& open_device(std::optional<Api> api, std::optional<int> number) {
  refuse_after_fork();
  const DeviceInfo info = choose(api ? devices_of(*api) : find_gpus(number.has_value()), number);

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
