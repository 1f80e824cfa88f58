#include "import/common/model_file.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/digest.h"
#include "base/error.h"
#include "base/fork_guard.h"
#include "base/scratch_file.h"

namespace kiln {
namespace {

constexpr size_t kSmallBytes = 256 << 10;
constexpr size_t kPieceBytes = 256 << 10;  // which stay in a core's cache

struct Status {
  std::pair<uint64_t, uint64_t> inode;  // with its device
  size_t size;
  int64_t modification_time;
  int64_t change_time;  // which no program can set, but which removing or renaming changes too
};

Status status_of(const Descriptor& file) {
  struct stat status{};
  fstat(file.number, &status);
  const auto nanoseconds = [](timespec time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {{status.st_dev, status.st_ino},
          static_cast<size_t>(status.st_size),
          nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

// Not through the mapping, where a file that has become shorter would kill the process.
bool read_exactly(const Descriptor& file, size_t offset, size_t size, void* out) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = pread(file.number, static_cast<char*>(out) + done, size - done,
                                static_cast<off_t>(offset + done));
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

// A model may have a file for each weight. A new descriptor has the lowest number that is free.
bool can_spare(const Descriptor& file) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<rlim_t>(file.number) < limit.rlim_cur / 2;
}

[[noreturn]] void fail_as_changed(const std::string& path) {
  throw ResourceError(format(
      "{} was overwritten or became unreadable after it was opened, and is still needed; compile "
      "the model again, and replace its files by renaming new ones over them, or pass it as bytes",
      path));
}

}  // namespace

ModelFile::ModelFile(const std::string& path)
    : backing_(Backing::UsersFile),
      descriptor_(new Descriptor(open_to_read(path))),
      mapping_(std::make_unique<MappedFile>(*descriptor_)) {
  view_ = mapping_->bytes();
  if (is_small()) {
    backing_ = Backing::Memory;
    view_ = memory_ = view_;
    mapping_.reset();
    descriptor_.reset();
    return;
  }
  path_ = std::filesystem::absolute(path);
  const Status status = status_of(*descriptor_);
  inode_ = status.inode;
  modification_time_ = status.modification_time;
  trusted_change_time_ = status.change_time;
  if (!can_spare(*descriptor_)) descriptor_.reset();
}

ModelFile::ModelFile(std::string_view borrowed) : backing_(Backing::Borrowed), view_(borrowed) {}

bool ModelFile::is_small() const { return size() <= kSmallBytes; }

std::string_view ModelFile::view() const {
  if (backing_ == Backing::UsersFile) expect_unchanged(descriptor().get());
  return view_;
}

void ModelFile::release(size_t offset, size_t size) const {
  if (mapping_) mapping_->release(view_.substr(offset, size));
}

void ModelFile::read(size_t offset, size_t size, std::byte* out, size_t count,
                     size_t stride) const {
  if (size == 0) return;
  if (!mapping_) {
    for (size_t i = 0; i < count; ++i)
      std::memcpy(out + i * size, &view_[offset + i * stride], size);
    return;
  }
  const std::shared_ptr<const Descriptor> file = descriptor();
  if (!gather(file.get(), offset, size, out, count, stride)) fail_as_changed(path_);
  // Afterwards, since a write marks the file before it changes a byte.
  if (backing_ == Backing::UsersFile) expect_unchanged(file.get());
}

void ModelFile::prepare_to_keep() const {
  std::call_once(prepared_, [&] {
    if (backing_ == Backing::UsersFile) take_first_checksum();
    if (backing_ == Backing::Borrowed) copy_borrowed();
  });
}

void ModelFile::keep() {
  prepare_to_keep();
  if (backing_ != Backing::Borrowed) return release(0, size());
  backing_ = scratch_file_ ? Backing::ScratchFile : Backing::Memory;
  view_ = memory_;
  if (!scratch_file_) return;
  path_ = "a temporary file";
  descriptor_ = scratch_file_;
  mapping_ = std::make_unique<MappedFile>(*descriptor_);
  view_ = mapping_->bytes();
}

// Null if none is held and the path names another file by now. The mapping still holds this one.
std::shared_ptr<const Descriptor> ModelFile::descriptor() const {
  if (descriptor_) return descriptor_;
  std::shared_ptr<const Descriptor> file(new Descriptor(open_to_read(path_)));
  return file->number >= 0 && status_of(*file).inode == inode_ ? file : nullptr;
}

bool ModelFile::fetch(const Descriptor* file, size_t offset, size_t size, void* out) const {
  if (file != nullptr) return read_exactly(*file, offset, size, out);
  std::memcpy(out, &view_[offset], size);
  release(offset, size);
  return true;
}

// A call of the system costs as much as copying a few pages, so close runs are fetched together.
bool ModelFile::gather(const Descriptor* file, size_t offset, size_t size, std::byte* out,
                       size_t count, size_t stride) const {
  const size_t at_once =
      count > 1 && stride < size + 4096 ? std::max<size_t>(kPieceBytes / stride, 1) : 1;
  std::string span;
  for (size_t first = 0; first < count; first += at_once) {
    const size_t runs = std::min(at_once, count - first);
    if (runs > 1) span.resize((runs - 1) * stride + size);
    void* place = runs > 1 ? static_cast<void*>(span.data()) : out + first * size;
    if (!fetch(file, offset + first * stride, (runs - 1) * stride + size, place)) return false;
    for (size_t i = 0; i < runs && runs > 1; ++i)
      std::memcpy(out + (first + i) * size, &span[i * stride], size);
  }
  return true;
}

std::optional<std::string> ModelFile::checksum(const Descriptor* file) const {
  Digest digest;
  std::string piece(kPieceBytes, '\0');
  for (size_t offset = 0; offset < size(); offset += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, size() - offset));
    if (!fetch(file, offset, piece.size(), piece.data())) return std::nullopt;
    digest.add(piece);
  }
  return digest.bytes();
}

void ModelFile::take_first_checksum() const {
  const std::shared_ptr<const Descriptor> file = descriptor();
  first_checksum_ = checksum(file.get());
  if (!file) return;
  const Status status = status_of(*file);
  if (status.size != size() || status.modification_time != modification_time_) {
    first_checksum_.reset();
  }
}

void ModelFile::copy_borrowed() const {
  if (!is_small()) scratch_file_ = scratch_file_with(view_);
  if (!scratch_file_) memory_ = view_;
}

void ModelFile::expect_unchanged(const Descriptor* file) const {
  const int64_t change_time = file != nullptr ? status_of(*file).change_time : 0;
  if (change_time == trusted_change_time_) return;
  const ForkGuard guard;
  const std::scoped_lock lock(checking_);
  if (change_time == trusted_change_time_) return;  // Another thread has just compared them.
  prepare_to_keep();
  if (!first_checksum_ || checksum(file) != first_checksum_) fail_as_changed(path_);
  trusted_change_time_ = change_time;
}

Bytes Bytes::open(const std::string& path) {
  const auto file = std::make_shared<ModelFile>(path);
  return {file, 0, file->size()};
}

Bytes Bytes::borrowing(std::string_view bytes) {
  return {std::make_shared<ModelFile>(bytes), 0, bytes.size()};
}

void Bytes::for_each_piece(const std::function<void(std::string_view)>& visit) const {
  std::string piece;
  for (size_t start = 0; start < size; start += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, size - start));
    file->read(offset + start, piece.size(), reinterpret_cast<std::byte*>(piece.data()));
    visit(piece);
  }
}

}  // namespace kiln
