#pragma once

#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace kiln {

// XXH3's 128-bit hash of the bytes added so far. It shows accidents, not forgery.
class Digest {
 public:
  static constexpr size_t kSize = 16;

  Digest();
  ~Digest();

  Digest& add(std::string_view bytes);
  std::string bytes() const;  // most significant first, as xxhsum prints them

 private:
  std::unique_ptr<XXH3_state_s> state_;
};

std::string hexadecimal(std::string_view bytes);

}  // namespace kiln
