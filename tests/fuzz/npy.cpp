#include "cli/npy.h"

#include <cstdlib>

#include "base/error.h"
#include "fuzz/reading.h"

// What can be read must also survive being written and read again.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kiln;
  cli::Elements first;
  std::string written;
  try {
    first = cli::decode_npy(fuzz::as_text(data, size));
    written = cli::encode_npy(first);  // which refuses strings that are not UTF-8
  } catch (const Error&) {
    return 0;
  }
  const cli::Elements second = cli::decode_npy(written);
  const bool is_same =
      std::holds_alternative<Tensor>(first)
          ? same_bits(std::get<Tensor>(first), std::get<Tensor>(second))
          : std::get<cli::StringArray>(first) == std::get<cli::StringArray>(second);
  if (!is_same) std::abort();
  return 0;
}
