#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>

#include "base/error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded) {
  if (!succeeded) fail("cannot write the file: {}", std::generic_category().message(errno));
}

// Renaming would replace a link or a device, where the user means to write through it.
std::string destination(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail("a file name cannot contain a null character");
  std::error_code missing;
  const fs::path real = fs::canonical(path, missing);
  if (missing) return path;
  if (!fs::is_regular_file(real, missing)) fail("this is a folder, a pipe or a device, not a file");
  return real;
}

std::string draft_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / format(".graphkiln-{:08x}{:08x}", random(), random());
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path, Kind kind)
    : kind_(kind),
      path_(kind == Kind::Lasting ? destination(path) : path),
      draft_(draft_beside(path_)),
      file_{open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                 kind == Kind::Lasting ? 0666 : 0600)} {
  check(file_.number >= 0);
  struct stat old{};
  if (kind == Kind::Lasting && stat(path_.c_str(), &old) == 0) {
    fchmod(file_.number, old.st_mode & 0777);
  }
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::append(std::string_view bytes) const { check(write_all(file_, bytes)); }

void AtomicFile::commit() {
  if (kind_ == Kind::Lasting) check(fsync(file_.number) == 0);
  check(rename(draft_.c_str(), path_.c_str()) == 0);
  draft_.clear();
}

bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.number, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace kiln
