#include "base/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/atomic_file.h"
#include "base/format.h"

namespace kiln {

std::shared_ptr<const Descriptor> scratch_file_with(std::string_view bytes) {
  const char* folder = std::getenv("TMPDIR");
  std::string path =
      format("{}/graphkiln-XXXXXX", folder != nullptr && *folder != 0 ? folder : "/var/tmp");
  std::shared_ptr<const Descriptor> file(new Descriptor{mkostemp(path.data(), O_CLOEXEC)});
  if (file->number < 0) return nullptr;
  unlink(path.c_str());
  return write_all(*file, bytes) ? file : nullptr;
}

}  // namespace kiln
