#pragma once

#include <atomic>
#include <mutex>

#include "targets/gpu/opencl/api.h"

namespace kiln::gpu::opencl {

struct ClMemory final : Memory {
  ClMemory(Buffer buffer, int64_t bytes, std::atomic<int64_t>& total)
      : buffer(std::move(buffer)), bytes(bytes), total(total) {
    total += bytes;
  }
  ~ClMemory() override { total -= bytes; }

  Buffer buffer;
  int64_t bytes;
  std::atomic<int64_t>& total;  // of all that the device has given out
};

struct ClFunction final : Function {
  ClFunction(Program program, int threads)
      : program(std::move(program)), threads(threads), kernel(make_kernel()) {}

  Kernel make_kernel() const {
    return Kernel(create("clCreateKernel", cl().CreateKernel, program.get(), kKernelName));
  }

  Program program;
  size_t threads;
  Kernel kernel;
  mutable std::mutex mutex;  // a kernel holds its arguments, so launches of it must take turns
};

std::unique_ptr<Queue> make_queue(cl_context context, cl_device_id device);

}  // namespace kiln::gpu::opencl
