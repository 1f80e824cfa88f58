#include "api/python.h"

#include "api/boundary.h"
#include "base/fork_guard.h"
#include "driver/devices/verdicts.h"
#include "driver/open.h"
#include "targets/gpu/devices.h"

namespace graphkiln::debug {
namespace {

namespace driver = kiln::driver;
namespace gpu = kiln::gpu;
using detail::Access;

// Found once, since a caller may ask for each tensor that it binds. The child of a fork gets none
// in place of an error.
std::span<const gpu::DeviceInfo> cuda_and_amd_gpus() {
  if (gpu::is_forked_child()) return {};
  static const std::vector<gpu::DeviceInfo> gpus = [] {
    std::vector<gpu::DeviceInfo> devices = gpu::list_devices();
    std::erase_if(devices, [](const gpu::DeviceInfo& info) {
      return info.api != gpu::Api::Cuda && !(info.is_gpu && info.is_amd);
    });
    return devices;
  }();
  return gpus;
}

gpu::DeviceId chosen_device(const std::string& target, std::optional<int> device) {
  const gpu::Device* chosen = driver::device_of(to_internal({.target = target, .device = device}));
  if (chosen == nullptr) kiln::fail("target \"{}\" has no device", target);
  return chosen->info().id();
}

// For copies that belong to no model. Like the devices, they are never destroyed.
gpu::Streams& streams_of(gpu::DeviceId id) {
  static std::mutex mutex;
  static auto& all = *new std::map<gpu::DeviceId, gpu::Streams>;
  gpu::refuse_after_fork();
  const kiln::ForkGuard guard;
  const std::scoped_lock lock(mutex);
  if (!all.contains(id)) all.try_emplace(id, gpu::open_device(id.api, id.number));
  return all.at(id);
}

// Runs `work` with a stream, in the order of the default one and of the last use of `x`, and waits.
template <class Work>
kiln::Tensor transfer(std::optional<gpu::DeviceId> device, const kiln::Tensor& x, Work work) {
  if (!device) kiln::fail("it is not on a device");
  gpu::Streams& streams = streams_of(*device);
  std::unique_ptr<gpu::Stream> stream = streams.begin(gpu::Return::WhenDone, nullptr);
  stream->acquire(x);
  kiln::Tensor result = work(*stream);
  streams.end(std::move(stream), {}, {result});
  return result;
}

}  // namespace

kiln::onnx::Description describe_onnx(const std::string& path) {
  return guarded(path, [&] { return driver::describe_onnx(driver::files_at(path)); });
}

kiln::onnx::Description describe_onnx(std::span<const std::byte> bytes) {
  return guarded("<bytes>", [&] { return driver::describe_onnx(driver::files_in(bytes)); });
}

Model with_inputs(const Model& model, std::vector<std::string> inputs) {
  const auto& original = Access::unwrap(model);
  return guarded(original.label, [&] {
    Options options = original.options;
    options.inputs = std::move(inputs);
    return Access::wrap(original.label, original.model.files(), options, to_internal(options));
  });
}

Values run_timed(const Model& model, const Values& inputs, const Values& out,
                 const RunOptions& options, std::vector<TimedStep>& steps) {
  kiln::Profile profile;
  Values results = Access::unwrap(model).run(inputs, out, options, &profile);
  for (const kiln::StepProfile& step : profile) {
    steps.push_back({step.kernel, step.source_names(), step.seconds});
  }
  return results;
}

std::vector<std::pair<std::string, int>> provider_gpus() {
  return guarded("devices", [] {
    const kiln::ForkGuard guard;
    std::vector<std::pair<std::string, int>> found;
    for (const gpu::DeviceInfo& info : cuda_and_amd_gpus())
      found.emplace_back(gpu::target_name(info.api), info.number);
    return found;
  });
}

std::string refusal_of(const std::string& target, int number) {
  return guarded("devices", [&] {
    const kiln::ForkGuard guard;
    for (const gpu::DeviceInfo& info : cuda_and_amd_gpus()) {
      if (gpu::target_name(info.api) == target && info.number == number)
        return driver::refusal_of(info);
    }
    return kiln::format("there is no device {}", number);
  });
}

std::optional<int> cuda_device_of(const std::string& target) {
  return guarded("devices", [&] {
    const kiln::ForkGuard guard;
    const gpu::DeviceId id = chosen_device(target, std::nullopt);
    return id.api == gpu::Api::Cuda ? std::optional(id.number) : std::nullopt;
  });
}

Tensor to_device(const Tensor& on_host, const std::string& target, std::optional<int> device) {
  return guarded("tensor", [&] {
    const kiln::ForkGuard guard;
    const kiln::Tensor& x = Access::unwrap(on_host);
    return Access::wrap(transfer(chosen_device(target, device), x, [&](gpu::Stream& stream) {
      return stream.clone(x, kiln::Side::Device);
    }));
  });
}

Tensor to_host(const Tensor& on_device) {
  return guarded("tensor", [&] {
    const kiln::Tensor& x = Access::unwrap(on_device);
    kiln::Tensor copy = transfer(device_of(on_device), x, [&](gpu::Stream& stream) {
      return stream.clone(x, kiln::Side::Host);
    });
    gpu::block_of(x).last_use().error.check();
    return Access::wrap(std::move(copy));
  });
}

void overwrite(const Tensor& on_device, const Tensor& on_host) {
  guarded("tensor", [&] {
    kiln::Tensor to = Access::unwrap(on_device);
    const kiln::Tensor& from = Access::unwrap(on_host);
    if (to.type() != from.type()) {
      kiln::fail("it is {}, and cannot take {}", to_string(to.type()), to_string(from.type()));
    }
    transfer(device_of(on_device), to, [&](gpu::Stream& stream) {
      stream.copy(to, 0, from, 0, from.byte_count());
      return to;
    });
  });
}

bool is_on_device(const Tensor& tensor) { return device_of(tensor).has_value(); }

Tensor reshaped(const Tensor& tensor, std::vector<int64_t> shape) {
  return guarded("tensor", [&] {
    return Access::wrap(Access::unwrap(tensor).reshaped(std::move(shape)),
                        Access::is_read_only(tensor));
  });
}

void synchronize_cuda(int device) {
  guarded("tensor",
          [&] { streams_of({gpu::Api::Cuda, device}).device().wait_for_other_libraries(); });
}

}  // namespace graphkiln::debug
