#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/mapped_file.h"

namespace kiln {

// Writes a file under a passing name, so that readers of `path` see all of the old contents or all
// of the new. Without a commit it leaves nothing behind. Errors leave it to the caller to name it.
class AtomicFile {
 public:
  enum class Kind : uint8_t {
    Disposable,  // only its owner can read it
    Lasting,     // survives a power cut, and keeps the permissions of the file that it replaces
  };

  AtomicFile(const std::string& path, Kind kind);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void append(std::string_view bytes) const;
  void commit();

 private:
  Kind kind_;
  std::string path_;
  std::string draft_;  // empty once committed
  Descriptor file_;
};

// Returns false, with errno set, if not all could be written.
bool write_all(const Descriptor& file, std::string_view bytes);

}  // namespace kiln
