#pragma once

#include <map>
#include <mutex>

#include "targets/gpu/cuda/api.h"
#include "targets/gpu/interop.h"

namespace kiln::gpu::cuda {

class CudaInterop final : public Interop {
 public:
  // `overlaps` is as for make_queue().
  CudaInterop(Device& device, ContextHandle context, bool overlaps);

  Tensor make(DType dtype, Sizes sizes) override;
  Tensor to_host(const Tensor& on_device) override;
  Tensor to_device(const Tensor& on_host) override;
  Tensor clone(const Tensor& on_device) override;
  void overwrite(const Tensor& on_device, const Tensor& on_host) override;
  void hand_to(void* stream) override;
  void wait_for_all_streams() override;
  std::unique_ptr<SharedQueue> make_queue() override;

  void free_idle_memory();

 private:
  std::unique_ptr<Memory> take(int64_t bytes);
  void give_back(std::unique_ptr<Memory> memory, int64_t bytes);

  Device& device_;
  ContextHandle context_;
  bool overlaps_;

  std::mutex pool_mutex_;
  std::multimap<int64_t, std::unique_ptr<Memory>> idle_;  // by size
  int64_t idle_bytes_ = 0;
};

}  // namespace kiln::gpu::cuda
