#include "runtime/kernel_cache.h"

#include "base/digest.h"
#include "runtime/build_id.h"
#include "runtime/cache_folder.h"

namespace kiln {
namespace {

// A model that is specialised again and again must not grow for ever.
constexpr size_t kMaxUsedBytes = 64 << 20;

std::string digest_of(std::string_view key) { return Digest().add(build_id()).add(key).bytes(); }

}  // namespace

std::optional<std::string> KernelCache::find(std::string_view key) {
  const std::string digest = digest_of(key);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto used = used_.find(digest); used != used_.end()) return used->second;
  }
  if (const auto saved = saved_.find(digest); saved != saved_.end()) return saved->second;
  std::optional<std::string> code = read_cache_entry(digest);
  if (code) remember(digest, *code);
  return code;
}

void KernelCache::keep(std::string_view key, std::string_view code) {
  const std::string digest = digest_of(key);
  remember(digest, code);
  write_cache_entry(digest, code);
}

KernelCache::Entries KernelCache::entries() const {
  const std::scoped_lock lock(mutex_);
  Entries all = used_;
  all.insert(saved_.begin(), saved_.end());
  return all;
}

void KernelCache::remember(const std::string& digest, std::string_view code) {
  const std::scoped_lock lock(mutex_);
  if (used_bytes_ > kMaxUsedBytes) return;
  used_[digest] = code;
  used_bytes_ += code.size();
}

}  // namespace kiln
