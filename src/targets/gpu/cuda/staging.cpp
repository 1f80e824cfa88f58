#include "targets/gpu/cuda/staging.h"

#include <algorithm>
#include <cstring>

namespace kiln::gpu::cuda {
namespace {

constexpr int64_t kBlockBytes = 2 << 20;
constexpr size_t kMaxBlocks = 8;
constexpr int64_t kAlignment = 256;
// The device moves a piece faster than the host fills the next, so only the last one adds time.
// Smaller pieces would lose more in calls than they gain.
constexpr int64_t kUploadPiece = 256 << 10;

}  // namespace

Staging::Staging(ContextHandle context, const StreamHandle& stream)
    : context_(context), stream_(stream) {
  blocks_.emplace_back(context);
}

void Staging::upload(Address to, const std::byte* from, int64_t bytes) {
  for (int64_t at = 0; at < bytes;) {
    const std::span<std::byte> piece = take(std::min(bytes - at, kUploadPiece));
    std::memcpy(piece.data(), from + at, piece.size());
    cu().MemcpyHtoDAsync_v2(to + at, piece.data(), piece.size(), stream_);
    at += std::ssize(piece);
  }
}

void Staging::download(std::byte* to, Address from, int64_t bytes) {
  for (int64_t at = 0; at < bytes;) {
    const std::span<std::byte> piece = take(bytes - at);
    cu().MemcpyDtoHAsync_v2(piece.data(), from + at, piece.size(), stream_);
    blocks_[current_].deliveries.push_back({to + at, piece});
    at += std::ssize(piece);
  }
}

void Staging::finish() {
  close(blocks_[current_]);
  // From the oldest on, so that the host empties each block while the device fills the next.
  for (size_t age = 1; age <= blocks_.size(); ++age) {
    empty(blocks_[(current_ + age) % blocks_.size()]);
  }
  current_ = 0;
}

// Pinned bytes that nothing uses: at least one, and at most `most`.
std::span<std::byte> Staging::take(int64_t most) {
  if (blocks_[current_].used == kBlockBytes) {
    close(blocks_[current_]);
    const size_t next = (current_ + 1) % kMaxBlocks;
    if (next == blocks_.size()) blocks_.emplace_back(context_);
    empty(blocks_[next]);
    current_ = next;
  }
  Block& block = blocks_[current_];
  if (block.memory.get() == nullptr) cu().MemHostAlloc(block.memory.place(), kBlockBytes, 0);
  const int64_t bytes = std::min(most, kBlockBytes - block.used);
  std::byte* start = static_cast<std::byte*>(block.memory.get()) + block.used;
  block.used += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return {start, static_cast<size_t>(bytes)};
}

void Staging::close(Block& block) {
  cu().EventRecord(block.done.get(), stream_);
  block.is_closed = true;
}

void Staging::empty(Block& block) {
  if (!block.is_closed) return;
  block.done.wait();
  for (const auto& [to, from] : block.deliveries) std::memcpy(to, from.data(), from.size());
  block.deliveries.clear();
  block.used = 0;
  block.is_closed = false;
}

}  // namespace kiln::gpu::cuda
