#include "cli/npy.h"

#include <cstdlib>

#include "base/error.h"
#include "fuzz/reading.h"

// What can be read must also survive being written and read again.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kiln;
  Tensor tensor;
  try {
    tensor = cli::decode_npy(fuzz::as_text(data, size));
  } catch (const Error&) {
    return 0;
  }
  if (!same_bits(cli::decode_npy(cli::encode_npy(tensor)), tensor)) std::abort();
  return 0;
}
