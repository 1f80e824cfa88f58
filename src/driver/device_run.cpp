#include "driver/device_run.h"

#include "base/error.h"

namespace kiln::driver {
namespace {

void check_location(const gpu::Streams* streams, const Location& location) {
  const gpu::Api api = location.device && !location.stream ? location.device->api : gpu::Api::Cuda;
  if (streams == nullptr || streams->device().info().api != api) {
    if (!location.device) fail(R"(only target "cuda" takes a stream)");
    fail(R"(the arrays are on {}, which only target "{}" takes; copy them to the host)",
         to_string(location.device), target_name(api));
  }
  const gpu::DeviceId ours = streams->device().info().id();
  if (location.device.value_or(ours) != ours) {
    fail("the arrays are on {}, and the model is on {}; compile it with device={}",
         to_string(location.device), to_string(ours), location.device->number);
  }
}

}  // namespace

DeviceRun::DeviceRun(gpu::Streams* streams, const Location& location)
    : streams_(streams), array_side_(location.side()) {
  if (array_side_ == Side::Device) {
    check_location(streams, location);
    // Without the caller's stream, only the host can keep it from changing an array too soon.
    stream_ = location.stream ? streams->begin(gpu::Return::AtOnce, location.stream)
                              : streams->begin(gpu::Return::AfterExposedArrays, nullptr);
  } else if (streams != nullptr) {
    stream_ = streams->begin();
  }
}

void DeviceRun::acquire(const Tensor& x) {
  if (stream_) stream_->acquire(x);
}

void DeviceRun::acquire_inputs(const Tensors& inputs) {
  for (const Tensor& input : inputs) {
    if (input.is_on_device()) gpu::block_of(input).last_use().error.check();
    acquire(input);
  }
}

gpu::Outcome DeviceRun::end(const Tensors& read, const Tensors& written) {
  return stream_ ? streams_->end(std::move(stream_), read, written) : gpu::Outcome{};
}

std::string to_string(std::optional<gpu::DeviceId> device) {
  if (!device) return "the host";
  return format("{} device {}", device->api == gpu::Api::Cuda ? "CUDA" : "OpenCL", device->number);
}

}  // namespace kiln::driver
