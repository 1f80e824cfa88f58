#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/mapped_file.h"

namespace kiln {

// The bytes of a file, as they were when it was opened. It is held open and not copied, so it may
// be removed or replaced. If it is overwritten in place, reading throws a ResourceError.
// Any number of threads may read it.
class ModelFile {
 public:
  explicit ModelFile(const std::string& path);    // its errors leave it to the caller to name it
  explicit ModelFile(std::string_view borrowed);  // until keep() returns

  size_t size() const { return view_.size(); }
  bool is_small() const;  // and so lies in memory

  // For decoding. The pages that are read stay in the process's memory until they are released.
  std::string_view view() const;
  void release(size_t offset, size_t size) const;

  // Copies `count` runs of `size` bytes, which start `stride` apart.
  void read(size_t offset, size_t size, std::byte* out, size_t count = 1, size_t stride = 0) const;

  // The slow half of keep(), which may run beside reads: a checksum, or a copy of borrowed bytes.
  void prepare_to_keep() const;
  // Makes it last beyond the call that opened it. Nothing may read it meanwhile.
  void keep();
  // Makes the next read compare checksums, since a file system's clock may be too coarse to show a
  // change.
  void distrust() const { trusted_change_time_ = -1; }

 private:
  enum class Backing : uint8_t { Borrowed, Memory, ScratchFile, UsersFile };

  std::shared_ptr<const Descriptor> descriptor() const;
  bool fetch(const Descriptor* file, size_t offset, size_t size, void* out) const;
  bool gather(const Descriptor* file, size_t offset, size_t size, std::byte* out, size_t count,
              size_t stride) const;
  std::optional<std::string> checksum(const Descriptor* file) const;
  void take_first_checksum() const;
  void copy_borrowed() const;
  void expect_unchanged(const Descriptor* file) const;

  Backing backing_;
  std::string_view view_;
  std::string path_;
  std::pair<uint64_t, uint64_t> inode_;
  int64_t modification_time_ = 0;
  std::shared_ptr<const Descriptor> descriptor_;  // null if the process has few left
  std::unique_ptr<MappedFile> mapping_;

  mutable std::once_flag prepared_;
  mutable std::mutex checking_;
  mutable std::string memory_;
  mutable std::shared_ptr<const Descriptor> scratch_file_;
  mutable std::optional<std::string> first_checksum_;
  mutable std::atomic<int64_t> trusted_change_time_ = -1;
};

// A range of a file.
struct Bytes {
  std::shared_ptr<ModelFile> file;
  size_t offset = 0;
  size_t size = 0;

  // All of a new ModelFile.
  static Bytes open(const std::string& path);
  static Bytes borrowing(std::string_view bytes);

  std::string_view view() const { return file->view().substr(offset, size); }
  Bytes part(size_t start, size_t count) const { return {file, offset + start, count}; }
  // Visits all the bytes in order, with only a few of them in memory at a time.
  void for_each_piece(const std::function<void(std::string_view)>& visit) const;
};

}  // namespace kiln
