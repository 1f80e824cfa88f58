#include "base/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/atomic_file.h"
#include "base/error.h"

namespace kiln {
namespace {

[[noreturn]] void fail_to_write() {
  fail("cannot write a temporary file: {}", std::generic_category().message(errno));
}

int open_unnamed() {
  const char* folder = std::getenv("TMPDIR");
  std::string path =
      format("{}/graphkiln-XXXXXX", folder != nullptr && *folder != 0 ? folder : "/var/tmp");
  const int number = mkostemp(path.data(), O_CLOEXEC);
  if (number < 0) fail_to_write();
  unlink(path.c_str());
  return number;
}

}  // namespace

ScratchFile::ScratchFile() : file_{open_unnamed()} {}

void ScratchFile::append(std::string_view bytes) {
  if (!write_all(file_, bytes)) fail_to_write();
}

std::shared_ptr<const MappedFile> ScratchFile::map() const {
  return std::make_shared<const MappedFile>(file_);
}

}  // namespace kiln
