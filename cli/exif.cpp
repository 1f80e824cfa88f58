#include "cli/exif.h"

#include <libexif/exif-data.h>

#include <array>
#include <memory>
#include <string>

namespace kiln::cli {
namespace {

constexpr std::string_view kHeader("Exif\0\0", 6);

// By the tag's value, from 1.
constexpr auto kOrientations = std::to_array<Orientation>({
    {},
    {.reverses_columns = true},
    {.reverses_rows = true, .reverses_columns = true},
    {.reverses_rows = true},
    {.transposes = true},
    {.reverses_rows = true, .transposes = true},
    {.reverses_rows = true, .reverses_columns = true, .transposes = true},
    {.reverses_columns = true, .transposes = true},
});

const unsigned char* start_of(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// A chunk is the size of its data, its type, the data, and a checksum.
std::string_view exif_of_png(std::string_view png) {
  for (size_t at = 8; at + 8 <= png.size();) {
    const size_t size = exif_get_long(start_of(png) + at, EXIF_BYTE_ORDER_MOTOROLA);
    if (png.substr(at + 4, 4) == "eXIf") return png.substr(at + 8, size);
    at += size + 12;
  }
  return {};
}

// A segment is 0xff, its type, its size from there on, and its data. libexif's own search gives up
// at some types, such as a comment.
std::string_view exif_of_jpeg(std::string_view jpeg) {
  for (size_t at = 2; at + 4 <= jpeg.size() && jpeg[at] == '\xff';) {
    const size_t size = exif_get_short(start_of(jpeg) + at + 2, EXIF_BYTE_ORDER_MOTOROLA);
    const std::string_view data = jpeg.substr(at + 4, size - 2);
    if (jpeg[at + 1] == '\xe1' && data.starts_with(kHeader)) return data.substr(kHeader.size());
    at += jpeg[at + 1] == '\xff' ? 1 : size + 2;  // 0xff may be repeated, as padding
  }
  return {};
}

Orientation parse(std::string_view exif) {
  const std::string bytes = std::string(kHeader).append(exif);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(start_of(bytes), bytes.size()), exif_data_unref);
  if (!data) throw std::bad_alloc();
  // The next directory is the thumbnail's.
  const ExifEntry* tag = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (tag == nullptr || tag->format != EXIF_FORMAT_SHORT || tag->size < 2) return {};
  const size_t value = exif_get_short(tag->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= kOrientations.size() ? kOrientations[value - 1] : Orientation();
}

}  // namespace

Orientation exif_orientation(std::string_view file) {
  return parse(file.starts_with("\x89PNG") ? exif_of_png(file) : exif_of_jpeg(file));
}

}  // namespace kiln::cli
