#pragma once

#include <string>
#include <string_view>

namespace kiln {

// The contents of a regular file, read-only.
class MappedFile {
 public:
  explicit MappedFile(
      const std::string& path);  // its errors leave it to the caller to name the file
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace kiln
