#include <cstring>
#include <span>
#include <string>

#include "base/digest.h"
#include "fuzz/reading.h"
#include "graphkiln/graphkiln.h"

namespace {

// With the length and the checksum that it should have, without which no mutation would get far.
std::string resealed(std::string file) {
  constexpr size_t kLengthAt = 16;
  const uint64_t length = file.size();
  if (length < kLengthAt + sizeof length + kiln::Digest::kSize) return file;
  std::memcpy(&file[kLengthAt], &length, sizeof length);
  file.resize(length - kiln::Digest::kSize);
  return file + kiln::Digest().add(file).bytes();
}

// `ref` takes no machine code from the file, which docs/limits.md says must be trusted.
void load(std::string_view file) {
  try {
    graphkiln::load(std::as_bytes(std::span(file)),
                    {.target = "ref", .memory_limit = kiln::fuzz::kMemoryLimit});
  } catch (const graphkiln::Error& error) {
    kiln::fuzz::expect_refusal(error.what());
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file = kiln::fuzz::as_text(data, size);
  load(file);
  if (const std::string sealed = resealed(std::string(file)); sealed != file) load(sealed);
  return 0;
}
