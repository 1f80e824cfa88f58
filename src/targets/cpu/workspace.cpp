#include "targets/cpu/workspace.h"

#include <algorithm>
#include <utility>

#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

bool Workspace::Buffer::reserve(int64_t bytes) {
  needed = std::max(needed, bytes);
  if (bytes <= charge.bytes()) return false;
  charge = {};  // first, since it never holds its old and its new memory together
  charge = MemoryCharge(bytes);
  memory.reserve(bytes);
  return true;
}

void Workspace::Buffer::end_run() {
  if (slack.calls_for_shrinking(std::exchange(needed, 0), charge.bytes())) *this = {};
}

std::byte* Workspace::arena(size_t depth, int64_t bytes) {
  if (depth >= arenas_.size()) arenas_.resize(depth + 1);
  arenas_[depth].reserve(bytes);
  return arenas_[depth].memory.data();
}

void Workspace::reserve_scratch(int64_t bytes) {
  // Threads whose scratch shared a page would disturb each other through the prefetchers.
  constexpr int64_t kPage = 4096;
  if (!scratch_.reserve((bytes + kPage - 1) / kPage * kPage * threads_)) return;
  for (int thread = 0; thread < threads_; ++thread) {
    std::fill_n(scratch() + thread * scratch_stride(), kCacheLineBytes, std::byte());
  }
}

bool Workspace::trim() {
  bool has_freed = false;
  for (Buffer& arena : arenas_) {
    const int64_t spare = arena.charge.bytes() - arena.needed;
    if (spare <= 0) continue;
    arena.memory.discard(arena.needed, spare);
    arena.charge.reduce(spare);
    has_freed = true;
  }
  return has_freed;
}

void Workspace::end_run() {
  for (Buffer& arena : arenas_) arena.end_run();
  scratch_.end_run();
}

}  // namespace kiln::cpu
