#include <array>
#include <protozero/pbf_reader.hpp>

#include "fuzz/reading.h"
#include "import/tf/tf.h"

namespace {

// An input stands for a folder. It is a protobuf message, whose fields 1 to 3 hold these files.
constexpr std::array kLocations = {"", "variables/variables.index",
                                   "variables/variables.data-00000-of-00001"};

kiln::ModelFiles::Contents unpack(std::string_view input) {
  kiln::ModelFiles::Contents files = {{"", kiln::Bytes::borrowing({})}};
  for (protozero::pbf_reader folder(input.data(), input.size()); folder.next();) {
    if (folder.wire_type() != protozero::pbf_wire_type::length_delimited) break;
    const char* location = kLocations[(folder.tag() - 1) % kLocations.size()];
    const protozero::data_view contents = folder.get_view();
    files[location] = kiln::Bytes::borrowing({contents.data(), contents.size()});
  }
  return files;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kiln;
  ModelFiles::Contents folder;
  try {
    folder = unpack(fuzz::as_text(data, size));
  } catch (const protozero::exception&) {
    return -1;
  }
  return fuzz::read_model(std::move(folder), [](auto files) {
    return tf::open(tf::Format::SavedModel, std::move(files), {}, tf::Checksums::Ignore);
  });
}
