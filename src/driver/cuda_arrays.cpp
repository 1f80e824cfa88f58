#include "driver/cuda_arrays.h"

#include "base/error.h"
#include "base/fork_guard.h"

namespace kiln::driver {

gpu::Interop& CudaDevice::interop(const Options& options, int number) {
  gpu::refuse_after_fork();
  if (device_ == nullptr) {
    const ForkGuard guard;
    device_ = device_of(options);
  }
  gpu::Device* device = device_;
  if (device == nullptr || device->interop() == nullptr) {
    fail(R"(the inputs are CUDA arrays, which only target "cuda" takes; copy them to the host)");
  }
  if (device->info().number != number) {
    fail("the inputs are on CUDA device {0}, and the model is on {1}; compile it with device={0}",
         number, device->info().number);
  }
  return *device->interop();
}

Flattened<Tensor> with_small_on_host(Flattened<Tensor> inputs, gpu::Interop& interop) {
  for (Tensor& input : inputs.tensors) {
    if (input.count() <= Guards::kSmallInput) input = interop.to_host(input);
  }
  return inputs;
}

}  // namespace kiln::driver
