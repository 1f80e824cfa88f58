#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kiln {

// A buffer that is in use from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes;
  int first;
  int last;
};

struct ArenaLayout {
  std::vector<int64_t> offsets;  // multiples of 64
  int64_t bytes = 0;
};

// Places buffers, given in order of `first`, so that none overlaps another that is in use at the
// same time. It is quick enough to call for each new input size.
ArenaLayout plan_arena(const std::vector<Lifetime>& buffers);

// Uninitialised memory that only grows. It is aligned to a cache line, and lies on huge pages if
// it is large.
class Arena {
 public:
  Arena() = default;
  Arena(Arena&& other) noexcept;
  Arena& operator=(Arena&& other) noexcept;
  ~Arena();

  void reserve(int64_t bytes);  // loses the contents if it grows; throws an Error if it cannot
  std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  int64_t capacity_ = 0;
};

}  // namespace kiln
