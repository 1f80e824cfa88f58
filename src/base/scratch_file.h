#pragma once

#include <memory>
#include <string_view>

#include "base/mapped_file.h"

namespace kiln {

// A file without a name, for bytes that must be kept but are rarely read. It lies in $TMPDIR, or
// else in /var/tmp, since /tmp is often memory. A read-only or full disk makes its calls throw.
class ScratchFile {
 public:
  ScratchFile();

  void append(std::string_view bytes);
  std::shared_ptr<const MappedFile> map() const;  // which may outlive this

 private:
  Descriptor file_;
};

}  // namespace kiln
