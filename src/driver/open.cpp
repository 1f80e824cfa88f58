#include "driver/open.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/download.h"
#include "base/error.h"
#include "driver/protobuf_kind.h"
#include "driver/saved_model.h"
#include "import/onnx/onnx.h"
#include "import/tf/tf.h"
#include "import/tflite/tflite.h"

namespace kiln::driver {
namespace {

// Something that people pass for a model, and that no model starts like.
struct Lookalike {
  size_t offset;
  std::string_view magic;
  std::string_view what;
  std::string_view advice;
};

constexpr std::string_view kExport = "export the model to ONNX";
constexpr std::string_view kExportKeras =
    "load it in Keras, and write a SavedModel folder with model.export()";
constexpr std::string_view kWriteBinary =
    "write it in binary, with tf.io.write_graph(..., as_text=False)";
constexpr std::string_view kCheckPath = "check the file name";

constexpr auto kLookalikes = std::to_array<Lookalike>({
    {0, "<", "an HTML or XML page", "download the model itself, not the page that shows it"},
    {0, "{", "JSON text", kCheckPath},
    {30, "metadata.json", "a Keras file", kExportKeras},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint",
     "unpack it, or export it to ONNX"},
    {0, "\x1f\x8b", "a gzip archive", "unpack it"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", kExport},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", kExportKeras},
    {0, "GGUF", "a GGUF file", kExport},

    {0, "node {", "a TensorFlow graph in text format", kWriteBinary},
    {0, "node: {", "a TensorFlow graph in text format", kWriteBinary},
    {0, "saved_model_schema_version", "a SavedModel in text format", "save it with as_text=False"},
    {4, "ORTM", "a model in ONNX Runtime's own format", "use the ONNX file that it was made from"},
    {8, "{\"", "a safetensors file, which holds only weights", kExport},
    {0, "\x93NUMPY", "a numpy array", kCheckPath},
    {0, "\x89PNG", "a PNG image", kCheckPath},
    {0, "\xff\xd8\xff", "a JPEG image", kCheckPath},
});

template <ProtobufKind kKind>
bool is_protobuf(std::string_view bytes) {
  return protobuf_kind(bytes) == kKind;
}

template <tf::Format kFormat>
std::unique_ptr<Source> open_tensorflow(std::shared_ptr<ModelFiles> files, const Cut& cut) {
  return tf::open(kFormat, std::move(files), cut);
}

struct Format {
  std::string_view name;
  bool (*matches)(std::string_view bytes);
  std::unique_ptr<Source> (*open)(std::shared_ptr<ModelFiles>, const Cut&);
  bool has_signatures = false;
};

constexpr auto kFormats = std::to_array<Format>({
    {"TensorFlow Lite", tflite::is_model, tflite::open, true},
    {"TensorFlow", is_protobuf<ProtobufKind::GraphDef>, open_tensorflow<tf::Format::GraphDef>},
    {"TensorFlow", is_protobuf<ProtobufKind::SavedModel>, open_tensorflow<tf::Format::SavedModel>,
     true},
});

// It has no mark of its own, and so is what remains.
constexpr Format kOnnx{"ONNX"};

// Without the white space and the comments that a text may start with.
std::string_view text_in(std::string_view bytes) {
  while (true) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
    if (!bytes.starts_with('#')) return bytes;
    bytes.remove_prefix(std::min(bytes.find('\n'), bytes.size()));
  }
}

// Such as a server's "Entry not found".
bool is_one_short_line(std::string_view text) {
  return !text.empty() && text.size() <= 300 &&
         std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

void reject_lookalikes(std::string_view bytes) {
  if (bytes.empty()) fail("this is empty, not a model");
  const ProtobufKind kind = protobuf_kind(bytes);
  if (kind == ProtobufKind::Onnx) return;
  if (is_saved_model(bytes)) {
    fail("this is a saved model, which holds machine code; if you trust it, open it with load()");
  }

  const std::string_view text = text_in(bytes);
  for (const auto& [offset, magic, what, advice] : kLookalikes) {
    const bool is_text = magic == "<" || magic.starts_with("node");
    const std::string_view start = is_text ? text : bytes.substr(std::min(offset, bytes.size()));
    if (start.starts_with(magic)) {
      fail("this looks like {}, not a model that graphkiln reads; {}", what, advice);
    }
  }
  const std::string_view line = bytes.substr(0, bytes.find_last_not_of("\r\n") + 1);
  if (is_one_short_line(line)) {
    fail("this is not a model but the text \"{}\"; a download may have failed", line);
  }
  constexpr char kNodeTag = '\x0a';
  if (kind == ProtobufKind::MetaGraph || bytes.front() == kNodeTag) {
    fail(
        "this looks like the .meta file of a TensorFlow checkpoint, or a damaged graph; freeze the "
        "graph, or export a SavedModel");
  }
}

// Throws for what is no model.
const Format& format_of(std::string_view bytes) {
  reject_failed_download(bytes);  // first, since a page's blank lines look like a GraphDef's tags
  for (const Format& format : kFormats) {
    if (format.matches(bytes)) return format;
  }
  reject_lookalikes(bytes);
  return kOnnx;
}

std::string model_file(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (fs::exists(fs::path(path) / name, ignored)) return fs::path(path) / name;
  }
  fail("this is a folder without a saved_model.pb; name a model file, or a SavedModel's folder");
}

}  // namespace

std::shared_ptr<ModelFiles> files_at(const std::string& path) {
  return std::make_shared<ModelFiles>(model_file(path));
}

std::shared_ptr<ModelFiles> files_in(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return std::make_shared<ModelFiles>(ModelFiles::Contents{{"", Bytes::borrowing(text)}});
}

std::unique_ptr<Source> open_model(std::shared_ptr<ModelFiles> files, const Cut& cut,
                                   const onnx::CustomOperators& custom) {
  const Format& format = format_of(files->model().view());
  if (!cut.signature.empty() && !format.has_signatures) {
    fail("only a SavedModel or a TensorFlow Lite model has signatures; leave that option out");
  }
  if (&format == &kOnnx) return onnx::open(std::move(files), cut, custom);
  if (!custom.empty()) fail("only an ONNX model takes custom operators; leave that option out");
  return format.open(std::move(files), cut);
}

std::unique_ptr<Source> open_file(const std::string& path, const Cut& cut,
                                  const onnx::CustomOperators& custom) {
  return open_model(files_at(path), cut, custom);
}

onnx::Description describe_onnx(std::shared_ptr<ModelFiles> files) {
  if (const Format& format = format_of(files->model().view()); &format != &kOnnx) {
    fail("this is a {} model, not an ONNX one; use graphkiln.compile", format.name);
  }
  return onnx::describe(std::move(files));
}

}  // namespace kiln::driver
