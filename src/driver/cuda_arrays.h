#pragma once

#include <atomic>

#include "driver/pipeline.h"
#include "targets/gpu/interop.h"

// What a run needs when its inputs lie in a CUDA device's memory.
namespace kiln::driver {

// The device on which a model with these options runs, looked up on first use.
class CudaDevice {
 public:
  // Throws unless that is the CUDA device `number`.
  gpu::Interop& interop(const Options& options, int number);

 private:
  std::atomic<gpu::Device*> device_ = nullptr;
};

// `inputs`, with a copy on the host of each that is small enough for Guards to read it.
Flattened<Tensor> with_small_on_host(Flattened<Tensor> inputs, gpu::Interop& interop);

}  // namespace kiln::driver
