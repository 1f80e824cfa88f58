// The library's entry points, and the factory that gives each session its provider.

#include <algorithm>
#include <array>
#include <span>
#include <sstream>
#include <string>

#include "graphkiln/error.h"
#include "provider/options.h"
#include "provider/provider.h"

namespace kiln::provider {
namespace {

// Tensors come and go in the host's memory whatever the target, so the one device is the CPU.
OrtStatus* offer_cpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, size_t count,
                     OrtEpDevice** offers, size_t max_offers, size_t* offer_count) noexcept {
  const std::span all(devices, count);
  const auto cpu = std::ranges::find(all, OrtHardwareDeviceType_CPU, [](const auto* device) {
    return Ort::GetApi().HardwareDevice_Type(device);
  });
  *offer_count = 0;
  if (cpu == all.end() || max_offers == 0) return nullptr;
  OrtStatus* status = Ort::GetEpApi().CreateEpDevice(factory, *cpu, nullptr, nullptr, offers);
  if (status == nullptr) *offer_count = 1;
  return status;
}

// For allocators, transfers and streams, where ONNX Runtime's own serve.
template <class T>
OrtStatus* none(T** made) {
  *made = nullptr;
  return nullptr;
}

// Earlier releases give the partitions of different graphs one name, and then refuse the model.
bool can_partition_subgraphs(const char* runtime_version) {
  std::array<int, 3> version{};
  std::istringstream text(runtime_version);
  for (int& part : version) (text >> part).ignore();
  return version >= std::array{1, 24, 4};
}

struct Factory : OrtEpFactory {
  explicit Factory(const char* runtime_version)
      : OrtEpFactory{.ort_version_supported = kApiVersion},
        claims_subgraphs(can_partition_subgraphs(runtime_version)) {
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "graphkiln"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory* self) noexcept {
      return static_cast<const Factory*>(self)->version.c_str();
    };
    GetSupportedDevices = offer_cpu;
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*,
                  const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* session,
                  const OrtLogger* logger, OrtEp** made) noexcept {
      const auto& factory = *static_cast<Factory*>(self);
      return as_status(
          [&] { *made = new Provider(read_options(session), factory.claims_subgraphs, logger); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* made) noexcept { delete static_cast<Provider*>(made); };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** made) noexcept { return none(made); };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** made) noexcept {
      return none(made);
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** made) noexcept { return none(made); };
  }

  bool claims_subgraphs;
  std::string version{graphkiln::version()};
};

}  // namespace
}  // namespace kiln::provider

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" {

[[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* /*registered_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, size_t max_factories, size_t* count) noexcept {
  const OrtApi* api = base->GetApi(kiln::provider::kApiVersion);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "graphkiln needs ONNX Runtime 1.23 or later");
  Ort::InitApi(api);
  return kiln::provider::as_status([&] {
    if (max_factories == 0) throw graphkiln::Error("there is no room for graphkiln's factory");
    factories[0] = new kiln::provider::Factory(base->GetVersionString());
    *count = 1;
  });
}

[[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete static_cast<kiln::provider::Factory*>(factory);
  return nullptr;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
