#pragma once

#include "ir/tensor.h"
#include "targets/gpu/device.h"

namespace kiln::gpu {

// A queue on the default stream, which can also reach the memory of an Interop's tensors. Its
// upload() has read the host's bytes when it returns.
class SharedQueue : public Queue {
 public:
  virtual void copy_in(KernelArgument to, const Tensor& from) = 0;
  virtual void copy_out(Tensor& to, KernelArgument from) = 0;
  // Sleeps until each copy_in() has read its tensor, which its owner may then change or free.
  virtual void wait_for_copies_in() = 0;
};

// Tensors in a CUDA device's memory, as other libraries give and take them. The host must never
// read their elements. All work on them is ordered by the device's default stream, so a tensor can
// be handed on, or its memory used again, before that work is done. Any thread may call it.
class Interop {
 public:
  virtual ~Interop() = default;

  virtual Tensor make(DType dtype, Sizes sizes) = 0;  // uninitialised, from a pool
  // These have read their argument when they return.
  virtual Tensor to_host(const Tensor& on_device) = 0;
  virtual Tensor to_device(const Tensor& on_host) = 0;
  virtual Tensor clone(const Tensor& on_device) = 0;
  virtual void overwrite(const Tensor& on_device, const Tensor& on_host) = 0;  // of one type

  // Makes another library's stream wait for the work so far.
  virtual void hand_to(void* stream) = 0;
  virtual void wait_for_all_streams() = 0;
  virtual std::unique_ptr<SharedQueue> make_queue() = 0;
};

}  // namespace kiln::gpu
