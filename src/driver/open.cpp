#include "driver/open.h"

#include <array>

#include "base/error.h"
#include "base/mapped_file.h"
#include "import/onnx/onnx.h"

namespace kiln::driver {
namespace {

// Something that people pass for a model, and that no ONNX file starts like.
struct Lookalike {
  size_t offset;
  std::string_view magic;
  std::string_view what;
  std::string_view advice;
};

constexpr std::string_view kExport = "export the model to ONNX";
constexpr std::string_view kCheckPath = "check the file name";

constexpr auto kLookalikes = std::to_array<Lookalike>({
    {0, "version https://git-lfs", "a Git LFS pointer", "fetch the model with `git lfs pull`"},
    {0, "<", "an HTML or XML page", "download the model itself, not the page that shows it"},
    {0, "{", "JSON text", kCheckPath},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint",
     "unpack it, or export it to ONNX"},
    {0, "\x1f\x8b", "a gzip archive", "unpack it"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", kExport},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", kExport},
    {0, "GGUF", "a GGUF file", kExport},
    {4, "TFL3", "a TensorFlow Lite model", kExport},
    {4, "ORTM", "a model in ONNX Runtime's own format", "use the ONNX file that it was made from"},
    {8, "{\"", "a safetensors file, which holds only weights", kExport},
    {0, "\x93NUMPY", "a numpy array", kCheckPath},
    {0, "\x89PNG", "a PNG image", kCheckPath},
    {0, "\xff\xd8\xff", "a JPEG image", kCheckPath},
});

// The tags of protobuf's field 1, which writers put first.
constexpr char kIrVersionTag = '\x08';  // of an ONNX ModelProto
constexpr char kNodeTag = '\x0a';       // of a TensorFlow GraphDef

void reject_lookalikes(std::string_view bytes) {
  if (bytes.empty()) fail("this is empty, not an ONNX model");
  if (bytes.front() == kIrVersionTag) return;

  const size_t text_start = bytes.find_first_not_of(" \t\r\n");
  for (const auto& [offset, magic, what, advice] : kLookalikes) {
    // A page may start with white space; a GraphDef starts with a newline and any byte.
    const bool is_page =
        magic == "<" && text_start < bytes.size() &&
        (bytes.substr(text_start, 2) == "<!" || bytes.substr(text_start, 2) == "<h");
    if (is_page || (offset < bytes.size() && bytes.substr(offset).starts_with(magic))) {
      fail("this looks like {}, not an ONNX model; {}", what, advice);
    }
  }
  if (bytes.front() == kNodeTag) {
    fail("this looks like a TensorFlow graph, not an ONNX model; {}", kExport);
  }
}

}  // namespace

std::unique_ptr<Source> open_file(const std::string& path, const Cut& cut) {
  const auto file = std::make_shared<const MappedFile>(path);
  reject_lookalikes(file->bytes());
  return onnx::open(file->bytes(), cut, path, file);
}

std::unique_ptr<Source> open_bytes(std::string_view bytes, const Cut& cut) {
  reject_lookalikes(bytes);
  return onnx::open(bytes, cut);
}

}  // namespace kiln::driver
