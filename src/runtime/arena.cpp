#include "runtime/arena.h"

#include <sys/mman.h>

#include <utility>

#include "base/error.h"

namespace kiln {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::byte* map(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) fail("not enough memory for a buffer of {} bytes", bytes);
  return static_cast<std::byte*>(data);
}

// mmap aligns only to small pages, so this maps one huge page too many and trims both ends.
std::byte* map_huge_pages(size_t bytes) {
  std::byte* mapped = map(bytes + kHugePage);
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  std::byte* data = mapped + head;
  if (head > 0) munmap(mapped, head);
  munmap(data + bytes, kHugePage - head);
  madvise(data, bytes, MADV_HUGEPAGE);  // only a hint, so it may fail
  return data;
}

}  // namespace

Arena::Arena(Arena&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), capacity_(std::exchange(other.capacity_, 0)) {}

Arena& Arena::operator=(Arena&& other) noexcept {
  Arena taken(std::move(other));
  std::swap(data_, taken.data_);
  std::swap(capacity_, taken.capacity_);
  return *this;
}

Arena::~Arena() {
  if (data_ != nullptr) munmap(data_, capacity_);
}

void Arena::reserve(int64_t bytes) {
  if (bytes <= capacity_) return;
  *this = Arena();  // first, so that the old and the new memory are never held together
  auto size = static_cast<size_t>(bytes);
  if (size < kHugePage) {
    data_ = map(size);
  } else {
    size = (size + kHugePage - 1) / kHugePage * kHugePage;
    data_ = map_huge_pages(size);
  }
  capacity_ = static_cast<int64_t>(size);
}

}  // namespace kiln
