#include "api/python.h"

#include "api/boundary.h"
#include "base/fork_guard.h"
#include "driver/devices/verdicts.h"
#include "driver/open.h"

namespace graphkiln::debug {
namespace {

namespace driver = kiln::driver;
namespace gpu = kiln::gpu;
using detail::Access;

template <class Work>
auto with_interop(std::optional<int> device, Work work) {
  return guarded("tensor", [&] {
    if (!device) kiln::fail("it is not on a CUDA device");
    const kiln::ForkGuard guard;
    return work(*gpu::open_device(gpu::Api::Cuda, device).interop());
  });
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

std::vector<Gpu> usable_gpus() {
  return guarded("devices", [] {
    const kiln::ForkGuard guard;
    std::vector<Gpu> found;
    for (const gpu::DeviceInfo& info : driver::usable_gpus()) {
      found.push_back({std::string(gpu::target_name(info.api)), info.number, info.is_amd});
    }
    return found;
  });
}

Tensor to_cuda(const Tensor& on_host, int device) {
  return with_interop(device, [&](gpu::Interop& interop) {
    return Access::wrap(interop.to_device(Access::unwrap(on_host)), false, device);
  });
}

Tensor to_host(const Tensor& on_cuda) {
  return with_interop(on_cuda.cuda_device(), [&](gpu::Interop& interop) {
    return Access::wrap(interop.to_host(Access::unwrap(on_cuda)));
  });
}

void overwrite(const Tensor& on_cuda, const Tensor& on_host) {
  with_interop(on_cuda.cuda_device(), [&](gpu::Interop& interop) {
    const kiln::Tensor& to = Access::unwrap(on_cuda);
    const kiln::Tensor& from = Access::unwrap(on_host);
    if (to.type() != from.type()) {
      kiln::fail("it is {}, and cannot take {}", to_string(to.type()), to_string(from.type()));
    }
    interop.overwrite(to, from);
  });
}

void synchronize_cuda(int device) {
  with_interop(device, [](gpu::Interop& interop) { interop.wait_for_all_streams(); });
}

}  // namespace graphkiln::debug
