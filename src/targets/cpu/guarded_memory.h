#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::cpu {

// Blocks of memory, each with one edge against pages that cannot be touched. Sanitizers cannot see
// into generated code, but here a kernel that strays over that edge crashes.
class GuardedMemory {
 public:
  enum class Edge : uint8_t { Start, End };

  GuardedMemory(int64_t bytes, Edge edge, int blocks = 1);  // all bits set: NaN, or -1
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  int64_t stride() const { return stride_; }  // from one block to the next
  void make_read_only();

 private:
  void protect(int permissions);

  int64_t bytes_;
  int blocks_;
  int64_t stride_;
  std::byte* mapped_;
  std::byte* data_;
};

}  // namespace kiln::cpu
