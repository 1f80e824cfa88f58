#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace kiln {
namespace {

[[noreturn]] void fail_with_errno() {
  fail("cannot read the file: {}", std::generic_category().message(errno));
}

}  // namespace

Descriptor open_to_read(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail("a file name cannot contain a null character");
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  return {open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
}

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

MappedFile::MappedFile(const std::string& path) : MappedFile(open_to_read(path)) {}

MappedFile::MappedFile(const Descriptor& file) {
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_with_errno();
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail("this is a pipe or a device, not a regular file");
  if (status.st_size == 0) return;

  data_ = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (data_ == MAP_FAILED) fail_with_errno();
  size_ = status.st_size;
}

// Reading one page brings in its neighbours, as far as a page table reaches, so those go too.
void MappedFile::release(std::string_view part) const {
  constexpr size_t kReach = 2 << 20;
  if (part.empty()) return;
  const size_t offset = part.data() - bytes().data();
  const size_t start = (offset - std::min(offset, kReach)) / kReach * kReach;
  const size_t end = std::min(offset + part.size() + kReach, size_);
  madvise(static_cast<char*>(data_) + start, end - start, MADV_DONTNEED);
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(data_, size_);
}

}  // namespace kiln
