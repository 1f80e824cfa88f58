#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace kiln {

// A buffer that is in use from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes;
  int first;
  int last;
};

// Places buffers so that none overlaps another that is in use at the same time. It is quick enough
// to use for each new input size.
class ArenaPlanner {
 public:
  ArenaPlanner();
  ArenaPlanner& operator=(ArenaPlanner&& other) noexcept;
  ~ArenaPlanner();

  int64_t place(const Lifetime& buffer);  // in order of `first`; gives a multiple of 64
  int64_t bytes() const;                  // that the buffers so far need

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Uninitialised memory. It is aligned to a cache line, and lies on huge pages if
// it is large.
class Arena {
 public:
  Arena() = default;
  Arena(Arena&& other) noexcept;
  Arena& operator=(Arena&& other) noexcept;
  ~Arena();

  void reserve(int64_t bytes);  // may move the contents; throws an Error if it cannot
  // Gives the pages within a range back to the system.
  void discard(int64_t offset, int64_t bytes);
  std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  int64_t capacity_ = 0;
};

}  // namespace kiln
