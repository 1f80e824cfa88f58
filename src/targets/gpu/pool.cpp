#include "targets/gpu/pool.h"

#include <bit>

#include "targets/gpu/drivers.h"

namespace kiln::gpu {
namespace {

constexpr int64_t kSmallestBlock = 512;
constexpr int64_t kMemoryPerIdleByte = 16;  // The pool keeps about this share of the device.

std::atomic<uint64_t> last_serial = 0;

// Eight sizes for each power of two, so that tensors of varying size find a block to reuse.
int64_t block_size(int64_t bytes) {
  const auto step = std::max<int64_t>(kSmallestBlock, std::bit_floor<uint64_t>(bytes) / 8);
  return std::max(step, (bytes + step - 1) / step * step);
}

class ForeignMemory final : public Memory {
 public:
  explicit ForeignMemory(const void* data) : address_(reinterpret_cast<uintptr_t>(data)) {}

  uint64_t device_address() const override { return address_; }

 private:
  uint64_t address_;
};

}  // namespace

void Mark::drain() const noexcept try {
  if (!is_forked_child()) wait();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a lost device does no more work
}

Block::Block(DeviceId device, std::unique_ptr<Memory> memory, bool is_foreign)
    : device(device),
      memory(std::move(memory)),
      serial(++last_serial),
      is_foreign(is_foreign),
      is_exposed(is_foreign) {}

Outcome Block::last_use() const {
  const std::scoped_lock lock(mutex_);
  return last_use_;
}

void Block::set_last_use(Outcome outcome) const {
  const std::scoped_lock lock(mutex_);
  std::swap(last_use_, outcome);
}

void Block::set_stream(const void* stream) const {
  const std::scoped_lock lock(mutex_);
  last_use_.end.stream = stream;
}

Tensor foreign_tensor(DType dtype, Sizes sizes, const void* data, int device) {
  return Tensor::on_device(
      dtype, std::move(sizes),
      std::make_shared<Block>(DeviceId{Api::Cuda, device}, std::make_unique<ForeignMemory>(data),
                              /*is_foreign=*/true));
}

Tensor TensorPool::allocate(DType dtype, Sizes sizes, const void* stream) {
  const int64_t needed = element_count(sizes) * size_of(dtype);
  expect_one_piece(device_.info(), "a tensor", needed, "use smaller inputs or another device");
  const int64_t bytes = std::min(block_size(needed), device_.info().largest_allocation);
  std::unique_ptr<Block> block = take(stream, bytes);
  block->set_last_use({.end = {stream}});
  block->is_exposed = false;
  const auto release = [this, bytes](Block* dropped) {
    give_back(std::unique_ptr<Block>(dropped), bytes);
  };
  return Tensor::on_device(dtype, std::move(sizes),
                           std::shared_ptr<Block>(block.release(), release));
}

void TensorPool::clear() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
  idle_bytes_ = 0;
}

std::unique_ptr<Block> TensorPool::take(const void* stream, int64_t bytes) {
  {
    const std::scoped_lock lock(mutex_);
    const auto oldest = idle_.lower_bound({stream, bytes, 0});
    if (oldest != idle_.upper_bound({stream, bytes, UINT64_MAX})) {
      idle_bytes_ -= bytes;
      return std::move(idle_.extract(oldest).mapped());
    }
  }
  return std::make_unique<Block>(device_.info().id(), device_.allocate(bytes),
                                 /*is_foreign=*/false);
}

void TensorPool::give_back(std::unique_ptr<Block> block, int64_t bytes) {
  if (is_forked_child()) return;
  const std::tuple key(block->last_use().end.stream, bytes, block->serial);
  const std::scoped_lock lock(mutex_);
  // Starting afresh keeps the sizes that are in use now, where refusing would keep the old ones.
  if (idle_bytes_ > device_.info().memory_bytes / kMemoryPerIdleByte) {
    idle_.clear();
    idle_bytes_ = 0;
  }
  idle_.emplace(key, std::move(block));
  idle_bytes_ += bytes;
}

}  // namespace kiln::gpu
