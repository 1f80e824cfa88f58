#pragma once

#include "runtime/arena.h"
#include "targets/gpu/device.h"

namespace kiln::gpu {

// The temporaries of one stage: in one allocation, or in several if the device has none so large.
class DeviceArena {
 public:
  // An address for each, given in order of their first steps. Those of an earlier call are void.
  std::vector<KernelArgument> place(Device& device, const std::vector<Lifetime>& tensors);

  int64_t needed() const { return needed_; }  // by the last call
  int64_t capacity() const;

 private:
  struct Block {
    std::unique_ptr<Memory> memory;
    int64_t capacity = 0;
  };

  std::vector<Block> blocks_;
  int64_t needed_ = 0;
};

}  // namespace kiln::gpu
