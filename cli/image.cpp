#include "cli/image.h"

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <memory>

#include "api/dtype.h"
#include "base/error.h"
#include "cli/exif.h"
#include "cli/session.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

// Pixels from 0 to 255, row by row, with their channels side by side.
struct Image {
  int height = 0;
  int width = 0;
  int channels = 0;
  std::vector<float> pixels;
};

// Which axes of an input hold an image.
struct Layout {
  int channel_axis;
  int row_axis;  // the next one holds the columns
  int channels;
};

Layout layout_of(const graphkiln::Port& input) {
  const std::vector<graphkiln::Dim>& shape = shape_of(input);
  const int rank = static_cast<int>(shape.size());
  if (rank == 3 || rank == 4) {
    const int first = rank - 3;
    for (const auto& [channel_axis, row_axis] : {std::pair(first, first + 1), {rank - 1, first}}) {
      const auto* size = std::get_if<int64_t>(&shape[channel_axis]);
      if (size != nullptr && (*size == 1 || *size == 3 || *size == 4)) {
        return {channel_axis, row_axis, static_cast<int>(*size)};
      }
    }
  }
  fail(
      "an image does not fit input \"{}\", which is {}; it needs rank 3 or 4, with 1, 3 or 4 "
      "channels first or last (--input-shape fixes a size that varies)",
      input.name, type_text(input));
}

const stbi_uc* start_of(std::string_view bytes) {
  return reinterpret_cast<const stbi_uc*>(bytes.data());
}

bool is_image(std::string_view bytes) {
  return bytes.starts_with("\x89PNG") || bytes.starts_with("\xff\xd8") || bytes.starts_with("BM");
}

// stb would take the pixels that a BMP file lacks for black, however many its header claims.
bool lacks_pixels(std::string_view bmp) {
  const auto number = [&](size_t offset, size_t size) {
    int32_t value = 0;
    bmp.copy(reinterpret_cast<char*>(&value), size, std::min(offset, bmp.size()));
    return int64_t{value};
  };
  const size_t size = number(14, 4) == 12 ? 2 : 4;  // of the width and the height, by version
  const int64_t bits_in_row = number(18, size) * number(20 + 2 * size, 2);
  const int64_t stride = (bits_in_row + 31) / 32 * 4;
  const int64_t rows = std::abs(number(18 + size, size));
  const int64_t before_last_row = std::ssize(bmp) - number(10, 4) - (bits_in_row + 7) / 8;
  return stride <= 0 || before_last_row < 0 || before_last_row / stride < rows - 1;
}

Image decode(std::string_view bytes, int channels) {
  if (bytes.size() > INT_MAX) fail("the image is over 2 GB");
  if (bytes.starts_with("BM") && lacks_pixels(bytes)) {
    fail("the image is damaged, cut short, or a compressed BMP");
  }
  Image image{.channels = channels};
  int stored_channels = 0;
  const std::unique_ptr<stbi_us, decltype(&stbi_image_free)> pixels(
      stbi_load_16_from_memory(start_of(bytes), std::ssize(bytes), &image.width, &image.height,
                               &stored_channels, channels),
      stbi_image_free);
  if (!pixels || image.height == 0) fail("the image is damaged or cut short");
  image.pixels.assign(pixels.get(), pixels.get() + int64_t{image.height} * image.width * channels);
  for (float& pixel : image.pixels) pixel /= 65535.0F / 255.0F;
  return image;
}

Image upright(Image image, Orientation orientation) {
  const auto [reverses_rows, reverses_columns, transposes] = orientation;
  if (!reverses_rows && !reverses_columns && !transposes) return image;
  Image result = image;
  if (transposes) std::swap(result.height, result.width);
  const float* pixel = image.pixels.data();
  for (int64_t row = 0; row < image.height; ++row) {
    for (int64_t column = 0; column < image.width; ++column, pixel += image.channels) {
      int64_t y = reverses_rows ? image.height - 1 - row : row;
      int64_t x = reverses_columns ? image.width - 1 - column : column;
      if (transposes) std::swap(y, x);
      std::copy_n(pixel, image.channels, &result.pixels[(y * result.width + x) * image.channels]);
    }
  }
  return result;
}

Image resized(Image image, int64_t height, int64_t width) {
  if (height == image.height && width == image.width) return image;
  const int64_t count = element_count(Sizes{height, width, image.channels});
  if (count == 0 || count > INT_MAX / sizeof(float)) {
    fail("cannot resize the image to {} x {}", width, height);
  }
  Image result{static_cast<int>(height), static_cast<int>(width), image.channels,
               std::vector<float>(count)};
  if (stbir_resize_float_generic(image.pixels.data(), image.width, image.height, 0,
                                 result.pixels.data(), result.width, result.height, 0,
                                 image.channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                                 STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr) == 0) {
    fail("there is no memory to resize the image to {} x {}", width, height);
  }
  return result;
}

// The elements of a tensor of `sizes` that holds the image once for each item of its batch.
std::vector<double> laid_out(const Image& image, const Layout& layout, const Sizes& sizes) {
  const Sizes strides = row_major_strides(sizes);
  const int64_t pixel_stride = strides[layout.row_axis + 1];
  const int64_t channel_stride = strides[layout.channel_axis];
  std::vector<double> elements(element_count(sizes));
  for (size_t item = 0; item < elements.size(); item += image.pixels.size()) {
    for (size_t at = 0; at < image.pixels.size(); ++at) {
      elements[item + at / image.channels * pixel_stride + at % image.channels * channel_stride] =
          image.pixels[at];
    }
  }
  return elements;
}

}  // namespace

Tensor image_input(std::string_view bytes, const graphkiln::Port& input, SymbolicSizes& symbols,
                   std::optional<double> scale) {
  if (!is_image(bytes)) fail("this is no .npy or .npz file, and no PNG, JPEG or BMP image");
  const Layout layout = layout_of(input);
  Image image = upright(decode(bytes, layout.channels), exif_orientation(bytes));

  Sizes natural(shape_of(input).size(), 1);
  natural[layout.row_axis] = image.height;
  natural[layout.row_axis + 1] = image.width;
  const Sizes sizes = symbols.resolve(input, natural);
  image = resized(std::move(image), sizes[layout.row_axis], sizes[layout.row_axis + 1]);

  const DType dtype = to_internal(input.dtype.value());
  const double factor = scale.value_or(is_float(dtype) ? 1.0 / 255 : 1);
  std::vector<double> elements = laid_out(image, layout, sizes);
  for (double& element : elements) {
    element *= factor;
    if (is_float(dtype)) continue;
    element =
        std::clamp<double>(std::round(element), lowest_integer(dtype), highest_integer(dtype));
  }
  note("input \"{}\": an image as {}, with pixels from 0 to {:.6g}; change that with --scale",
       input.name, to_string(Type{dtype, to_shape(sizes)}), 255 * factor);
  return Tensor::from_doubles(dtype, sizes, elements);
}

}  // namespace kiln::cli
