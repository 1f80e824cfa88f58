#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

// Compiled code, as bytes under a key, for one model. Behind it stands the user's cache folder.
// A key must spell out all that shapes the code (the source, the compiler's flags and version, the
// processor), apart from the build of this library, which is added here. Any thread may call it,
// and no trouble with the disk makes it throw.
class KernelCache {
 public:
  using Entries = std::map<std::string, std::string>;  // by the digest of the build and the key

  KernelCache() = default;
  explicit KernelCache(Entries saved) : saved_(std::move(saved)) {}

  std::optional<std::string> find(std::string_view key);
  void keep(std::string_view key, std::string_view code);  // replaces what the key had

  // What a saved model should hold: all that was found or kept, and what it was loaded with.
  Entries entries() const;

 private:
  void remember(const std::string& digest, std::string_view code);

  const Entries saved_;
  mutable std::mutex mutex_;
  Entries used_;
  size_t used_bytes_ = 0;
};

}  // namespace kiln
