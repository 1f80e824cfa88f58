#include "fuzz/reading.h"
#include "import/tf/tf.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kiln;
  return fuzz::read_model(
      {{"", kiln::Bytes::borrowing(fuzz::as_text(data, size))}},
      [](auto files) { return tf::open(tf::Format::GraphDef, std::move(files), {}); });
}
