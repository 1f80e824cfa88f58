#include "runtime/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"

namespace kiln {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t in_huge_pages(size_t bytes) { return (bytes + kHugePage - 1) / kHugePage * kHugePage; }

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
  const auto wanted = static_cast<size_t>(bytes);
  const size_t size = wanted < kHugePage ? wanted : in_huge_pages(wanted);
  Arena grown;
  grown.data_ = size < kHugePage ? map(size) : map_huge_pages(size);
  grown.capacity_ = static_cast<int64_t>(size);
  if (data_ != nullptr) {
    // This moves the pages, and copies nothing.
    if (mremap(data_, capacity_, size, MREMAP_MAYMOVE | MREMAP_FIXED, grown.data_) == MAP_FAILED) {
      grown.data_ = nullptr;  // which may have been unmapped
      fail("not enough memory for a buffer of {} bytes", bytes);
    }
    data_ = nullptr;
  }
  if (size >= kHugePage) madvise(grown.data_, size, MADV_HUGEPAGE);  // only a hint, so it may fail
  *this = std::move(grown);
}

void Arena::discard(int64_t offset, int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t start = (offset + page - 1) / page * page;
  const int64_t end = (offset + bytes) / page * page;
  if (start < end) madvise(data_ + start, end - start, MADV_DONTNEED);
}

}  // namespace kiln
