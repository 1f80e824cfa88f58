#include "base/digest.h"

#define XXH_STATIC_LINKING_ONLY
#define XXH_IMPLEMENTATION
#include <xxhash.h>

#include "base/format.h"

namespace kiln {

Digest::Digest() : state_(std::make_unique<XXH3_state_t>()) { XXH3_128bits_reset(state_.get()); }

Digest::~Digest() = default;

Digest& Digest::add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Digest::bytes() const {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state_.get()));
  return {reinterpret_cast<const char*>(canonical.digest), kSize};
}

std::string hexadecimal(std::string_view bytes) {
  return join(bytes, [](unsigned char byte) { return format("{:02x}", byte); }, "");
}

}  // namespace kiln
