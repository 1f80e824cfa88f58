#include "runtime/cache_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <vector>

#include "base/atomic_file.h"
#include "base/digest.h"
#include "base/environment.h"
#include "base/error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

int64_t capacity() { return int64_t{environment_number("GRAPHKILN_CACHE_MIB", 256)} << 20; }

// Empty if the cache is off.
fs::path entry_path(std::string_view digest) {
  const fs::path folder = cache_folder();
  if (folder.empty() || capacity() == 0) return {};
  return folder / "graphkiln-kernels" / hexadecimal(digest);
}

// It covers the name too, so that an entry is of no use under another.
std::string checksum(std::string_view digest, std::string_view code) {
  return Digest().add(digest).add(code).bytes();
}

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Drops the files that were used longest ago, and with them the drafts of killed processes.
void trim(const fs::path& folder, int64_t bytes_to_keep) {
  struct File {
    std::pair<time_t, long> last_use;
    int64_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    struct stat status{};
    if (lstat(entry.path().c_str(), &status) != 0) continue;
    files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                     std::max<int64_t>(status.st_size, 512 * status.st_blocks),
                     entry.path()});
  }
  std::ranges::sort(files, std::greater{}, &File::last_use);
  for (const File& file : files) {
    bytes_to_keep -= file.bytes;
    if (bytes_to_keep < 0) unlink(file.path.c_str());
  }
}

// Listing the folder is slow, so each listing leaves room for the next few entries.
void account_for(const fs::path& folder, int64_t bytes) {
  constexpr int64_t kBlock = 4096;
  static std::atomic<int64_t> written = -1;  // since this process last listed it, if it has
  const int64_t room = capacity() / 8;
  if (written >= 0 && (written += bytes + kBlock) <= room) return;
  written = 0;
  trim(folder, capacity() - room);
}

}  // namespace

std::string cache_folder() {
  const std::array<std::pair<const char*, const char*>, 3> places{
      {{"GRAPHKILN_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "graphkiln"}, {"HOME", ".cache/graphkiln"}}};
  for (const auto& [name, below] : places) {
    const fs::path folder = environment_text(name);
    // XDG's specification has a relative path ignored.
    if (*below == 0 ? !folder.empty() : folder.is_absolute()) return folder / below;
  }
  return {};
}

void make_private_folder(const std::string& path) {
  fs::path folder;
  for (const fs::path& part : fs::path(path)) mkdir((folder /= part).c_str(), 0700);
}

std::optional<std::string> read_cache_entry(std::string_view digest) {
  const Descriptor file{
      open(entry_path(digest).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0 || !is_private(status)) return {};
  if (status.st_size < Digest::kSize || status.st_size > capacity()) return {};

  std::string entry(status.st_size, '\0');
  if (read(file.number, entry.data(), entry.size()) != status.st_size) return {};
  std::string code = entry.substr(Digest::kSize);
  if (!entry.starts_with(checksum(digest, code))) return {};
  futimens(file.number, nullptr);  // marks it as used
  return code;
}

void write_cache_entry(std::string_view digest, std::string_view code) {
  const fs::path path = entry_path(digest);
  if (path.empty()) return;
  const fs::path folder = path.parent_path();
  make_private_folder(folder);
  // A link is refused, since trimming the folder behind it would delete other files.
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || !is_private(status))
    return;
  try {
    AtomicFile file(path, AtomicFile::Kind::Disposable);
    file.append(checksum(digest, code).append(code));
    file.commit();
    account_for(folder, std::ssize(code));
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it costs a compilation
  }
}

}  // namespace kiln
