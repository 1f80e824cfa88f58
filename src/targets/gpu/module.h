#pragma once

#include <unordered_map>

#include "runtime/result_pool.h"
#include "runtime/weight_store.h"
#include "targets/common/program.h"
#include "targets/gpu/generator.h"

namespace kiln::gpu {

// The weights of one model on a device: one copy of each identity, as in a WeightStore.
class DeviceWeights {
 public:
  struct Copy {
    std::shared_ptr<Memory> memory;
    int64_t offset;
  };
  using Copies = std::unordered_map<const Buffer*, std::shared_ptr<const Copy>>;

  // Uploads those that it lacks, which up to `threads` threads pack, a few at a time.
  Copies place(Device& device, const std::vector<Buffer*>& constants, int threads);

 private:
  std::unordered_map<std::string, std::weak_ptr<const Copy>> copies_;
};

// What the plans of one model share.
struct Shared {
  Device& device;
  int threads;
  KernelCache& kernels;
  DeviceWeights on_device;
  WeightStore on_host;
  ResultPool results;
};

// What a program keeps on its device from run to run: its kernels and its weights.
class Module {
 public:
  // The host keeps a constant only if one of its steps or a result needs it.
  Module(Shared& shared, const Program& program, const Kernels& kernels);

  Device& device() const { return device_; }
  const Function* function(int number) const { return functions_[number].get(); }
  bool can_fail(int number) const { return can_fail_[number]; }
  KernelArgument address(const Buffer& constant) const;

 private:
  Device& device_;
  std::vector<std::unique_ptr<Function>> functions_;
  std::vector<bool> can_fail_;
  DeviceWeights::Copies weights_;
};

}  // namespace kiln::gpu
