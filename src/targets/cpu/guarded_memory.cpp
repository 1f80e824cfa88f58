#include "targets/cpu/guarded_memory.h"

#include <sys/mman.h>

#include <cstring>

#include "base/error.h"

namespace kiln::cpu {
namespace {

// A multiple of every page size, and wide enough to catch a stray by a whole row.
constexpr int64_t kGuard = 1 << 20;

}  // namespace

GuardedMemory::GuardedMemory(int64_t bytes, Edge edge, int blocks)
    : bytes_(bytes), blocks_(blocks), stride_((bytes + kGuard - 1) / kGuard * kGuard + kGuard) {
  void* mapped =
      mmap(nullptr, kGuard + blocks * stride_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) fail("not enough memory to guard a buffer of {} bytes", bytes);
  mapped_ = static_cast<std::byte*>(mapped);
  data_ = edge == Edge::Start ? mapped_ + kGuard : mapped_ + stride_ - bytes;
  protect(PROT_READ | PROT_WRITE);
  for (int block = 0; block < blocks; ++block) std::memset(data_ + block * stride_, 0xff, bytes);
}

GuardedMemory::~GuardedMemory() { munmap(mapped_, kGuard + blocks_ * stride_); }

void GuardedMemory::make_read_only() { protect(PROT_READ); }

void GuardedMemory::protect(int permissions) {
  for (int block = 0; block < blocks_; ++block) {
    mprotect(mapped_ + kGuard + block * stride_, stride_ - kGuard, permissions);
  }
}

}  // namespace kiln::cpu
