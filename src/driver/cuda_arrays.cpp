#include "driver/cuda_arrays.h"

#include "base/error.h"
#include "base/fork_guard.h"

namespace kiln::driver {

gpu::Exchange& CudaDevice::exchange(const Options& options, int number) {
  gpu::refuse_after_fork();
  if (device_ == nullptr) {
    const ForkGuard guard;
    device_ = device_of(options);
  }
  gpu::Device* device = device_;
  if (device == nullptr || device->exchange() == nullptr) {
    fail(R"(the inputs are CUDA arrays, which only target "cuda" takes; copy them to the host)");
  }
  if (device->info().number != number) {
    fail("the inputs are on CUDA device {0}, and the model is on {1}; compile it with device={0}",
         number, device->info().number);
  }
  return *device->exchange();
}

Flattened<Tensor> with_small_on_host(Flattened<Tensor> inputs, gpu::Exchange& exchange) {
  for (Tensor& input : inputs.tensors) {
    if (input.count() <= Guards::kSmallInput) input = exchange.to_host(input);
  }
  return inputs;
}

}  // namespace kiln::driver
