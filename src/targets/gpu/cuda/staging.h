#pragma once

#include <deque>

#include "targets/gpu/cuda/api.h"

namespace kiln::gpu::cuda {

// Copies between the host and a stream through a ring of pinned blocks, which grows on demand to
// a small limit. The host fills or empties one piece while the device moves another. The context
// must be current in every call.
class Staging {
 public:
  // `stream` may change between calls, if the new one waits for the old.
  Staging(ContextHandle context, const StreamHandle& stream);

  void upload(Address to, const std::byte* from, int64_t bytes);
  void download(std::byte* to, Address from, int64_t bytes);
  // Sleeps until all of the stream's work is done, and completes the downloads.
  void finish();

 private:
  struct Delivery {
    std::byte* to;
    std::span<const std::byte> from;
  };

  struct Block {
    explicit Block(ContextHandle context) : memory(context), done(context) {}

    Owned<void*, &EntryPoints::MemFreeHost> memory;  // pinned when first needed
    Event done;                                      // follows the last copy that uses it
    int64_t used = 0;
    bool is_closed = false;
    std::vector<Delivery> deliveries;
  };

  std::span<std::byte> take(int64_t most);
  void close(Block& block);
  static void empty(Block& block);

  ContextHandle context_;
  const StreamHandle& stream_;
  std::deque<Block> blocks_;
  size_t current_ = 0;
};

}  // namespace kiln::gpu::cuda
