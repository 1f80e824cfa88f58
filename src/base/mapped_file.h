#pragma once

#include <string>
#include <string_view>

namespace kiln {

// Closes a file, unless its number is negative.
struct Descriptor {
  int number;
  ~Descriptor();
};

Descriptor open_to_read(const std::string& path);  // with errno set, if that fails

// The contents of a regular file, read-only.
class MappedFile {
 public:
  // Their errors leave it to the caller to name the file.
  explicit MappedFile(const std::string& path);
  explicit MappedFile(const Descriptor& file);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

  // Takes the pages of a part of bytes() out of the process's memory, until they are read again.
  void release(std::string_view part) const;

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace kiln
