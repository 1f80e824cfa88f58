#include "import/tflite/tflite.h"

#include "fuzz/reading.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kiln;
  return fuzz::read_model({{"", kiln::Bytes::borrowing(fuzz::as_text(data, size))}},
                          [](auto files) { return tflite::open(std::move(files), {}); });
}
