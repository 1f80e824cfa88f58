#pragma once

#include <unordered_map>

#include "targets/common/program.h"
#include "targets/gpu/generator.h"

namespace kiln::gpu {

// What a program keeps on its device from run to run: its kernels and its weights.
class Module {
 public:
  // The host's copy of a constant is released, unless a step on the host or a result needs it.
  Module(Device& device, const Program& program, const Kernels& kernels, int threads,
         KernelCache& cache);

  Device& device() const { return device_; }
  const Function* function(int number) const { return functions_[number].get(); }
  bool can_fail(int number) const { return can_fail_[number]; }
  Word address(const Buffer& constant) const { return {weights_.get(), offsets_.at(&constant)}; }

 private:
  void upload_weights(const Program& program);

  Device& device_;
  std::vector<std::unique_ptr<Function>> functions_;
  std::vector<bool> can_fail_;
  std::unique_ptr<Memory> weights_;
  std::unordered_map<const Buffer*, int64_t> offsets_;
};

}  // namespace kiln::gpu
