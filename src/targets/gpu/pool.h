#pragma once

#include <map>
#include <tuple>

#include "targets/gpu/error_flag.h"

// The memory behind tensors that lie on a device.
namespace kiln::gpu {

// A point in the work of a stream. Without a fence, that work is done.
struct Mark {
  const void* stream = nullptr;  // as Queue::use_stream() names it
  std::shared_ptr<const Fence> fence;

  bool is_reached() const { return !fence || fence->is_reached(); }
  void wait() const {
    if (fence) fence->wait();
  }
  void drain() const noexcept;  // the same, for a destructor
};

// What a run leaves on the tensors that it has used.
struct Outcome {
  Mark end;
  DeferredError error;
};

// What every tensor on a device lies in. Any thread may use it.
class Block final : public Memory {
 public:
  Block(DeviceId device, std::unique_ptr<Memory> memory, bool is_foreign);

  Outcome last_use() const;
  void set_last_use(Outcome outcome) const;
  void set_stream(const void* stream) const;  // which has waited for the last use

  const DeviceId device;
  const std::unique_ptr<Memory> memory;
  const uint64_t serial;  // which no other block ever has
  const bool is_foreign;  // another library's
  // Whether another library has its address, and so may change it on a stream of its own.
  mutable std::atomic<bool> is_exposed;

 private:
  mutable std::mutex mutex_;
  mutable Outcome last_use_;
};

inline const Block& block_of(const Tensor& on_device) {
  return static_cast<const Block&>(*on_device.device_memory());
}

inline KernelArgument address_of(const Tensor& on_device, int64_t offset = 0) {
  return {block_of(on_device).memory.get(), offset};
}

// A tensor over another library's memory on a CUDA device. It needs no driver.
Tensor foreign_tensor(DType dtype, Sizes sizes, const void* data, int device);

// One device's tensors. A block goes back to the stream that used it last, and to no other, so it
// can be dropped and used again while the device is still working on it. Any thread may call it.
class TensorPool {
 public:
  explicit TensorPool(Device& device) : device_(device) {}

  Tensor allocate(DType dtype, Sizes sizes, const void* stream);  // uninitialised
  void clear();

 private:
  std::unique_ptr<Block> take(const void* stream, int64_t bytes);
  void give_back(std::unique_ptr<Block> block, int64_t bytes);

  Device& device_;
  std::mutex mutex_;
  // By stream, size and serial. Taking the oldest gives each run the addresses that the last had.
  std::map<std::tuple<const void*, int64_t, uint64_t>, std::unique_ptr<Block>> idle_;
  int64_t idle_bytes_ = 0;
};

}  // namespace kiln::gpu
