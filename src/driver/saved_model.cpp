#include "driver/saved_model.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/digest.h"
#include "base/download.h"
#include "import/common/message.h"
#include "runtime/build_id.h"

namespace kiln::driver {
namespace {

static_assert(std::endian::native == std::endian::little, "the header is copied as it is");

// Like PNG's, it is no text, and shows whether line ends were converted.
constexpr std::string_view kMagic = "\x89KILN\r\n\x1a";
constexpr uint64_t kVersion = 1;

struct Header {  // after the magic
  uint64_t version;
  uint64_t file_size;
  uint64_t manifest_size;
};
constexpr size_t kManifestStart = kMagic.size() + sizeof(Header);

// The fields of the manifest.
enum : uint8_t { kOptions = 1, kFile = 2, kCalibration = 3 };
enum : uint8_t { kFirstDisposable = 100, kBuild = 100, kKernel = 101 };
enum : uint8_t { kLocation = 1, kSize = 2 };  // of a file
enum : uint8_t { kKey = 1, kCode = 2 };       // of a kernel

[[noreturn]] void fail_as_damaged(std::string_view sign) {
  fail("the file is damaged: {}; copy or save it again", sign);
}

std::string manifest_of(const SavedModel& model) {
  std::string bytes;
  protozero::pbf_writer manifest(bytes);
  manifest.add_string(kOptions, model.options);
  for (const auto& [location, contents] : model.files) {
    protozero::pbf_writer file(manifest, kFile);
    file.add_string(kLocation, location);
    file.add_uint64(kSize, contents.size);
  }
  if (model.calibration) manifest.add_string(kCalibration, encode(*model.calibration));
  manifest.add_string(kBuild, build_id());
  for (const auto& [key, code] : model.kernels) {
    protozero::pbf_writer kernel(manifest, kKernel);
    kernel.add_string(kKey, key);
    kernel.add_string(kCode, code);
  }
  return bytes;
}

Header read_header(std::string_view bytes) {
  if (bytes.empty()) fail("this is empty, not a saved model");
  if (!is_saved_model(bytes)) {
    reject_failed_download(bytes);
    fail(
        "this is not a model that graphkiln saved; for an ONNX or TensorFlow model, use compile()");
  }
  if (bytes.size() < kManifestStart + Digest::kSize) {
    fail("the file is cut short after {} bytes; copy or save it again", bytes.size());
  }
  if (!bytes.starts_with(kMagic)) fail_as_damaged("it seems to have been copied as text");
  Header header{};
  std::memcpy(&header, bytes.data() + kMagic.size(), sizeof header);
  if (header.version > kVersion) {
    fail("the file has format version {}, but this release reads only up to {}; upgrade graphkiln",
         header.version, kVersion);
  }
  if (bytes.size() < header.file_size) {
    fail("the file is cut short, with {} of its {} bytes; copy or save it again", bytes.size(),
         header.file_size);
  }
  if (bytes.size() > header.file_size) fail_as_damaged("it is longer than its header says");
  return header;
}

// What the checksum covers.
Bytes checked_part(const Bytes& bytes) {
  Bytes covered = bytes.part(0, bytes.size - Digest::kSize);
  Digest digest;
  covered.for_each_piece([&](std::string_view piece) { digest.add(piece); });
  if (!bytes.view().ends_with(digest.bytes())) fail_as_damaged("its checksum does not match");
  return covered;
}

Bytes take(Bytes& bytes, uint64_t size) {
  if (size > bytes.size) fail_as_damaged("its parts do not fit in it");
  return std::exchange(bytes, bytes.part(size, bytes.size - size)).part(0, size);
}

std::pair<std::string, Bytes> read_file(std::string_view entry, Bytes& rest) {
  std::pair<std::string, Bytes> file;
  for (Message m(entry); m.next();) {
    switch (m.field()) {
      case kLocation: file.first = m.bytes(); break;
      case kSize: file.second = take(rest, m.number()); break;
      default: refuse_newer_field(m.field(), "a file's entry");
    }
  }
  return file;
}

std::pair<std::string, std::string> read_kernel(std::string_view entry) {
  std::pair<std::string, std::string> kernel;
  for (Message m(entry); m.next();) {
    std::string& part = m.field() == kKey ? kernel.first : kernel.second;
    part = m.bytes();
  }
  return kernel;
}

SavedModel read_manifest(std::string_view manifest, Bytes rest) {
  SavedModel model;
  bool is_own_build = false;
  for (Message m(manifest); m.next();) {
    if (m.field() == kOptions) {
      model.options = m.bytes();
    } else if (m.field() == kFile) {
      model.files.insert(read_file(m.bytes(), rest));
    } else if (m.field() == kCalibration) {
      model.calibration = decode_calibration(m.bytes());
    } else if (m.field() < kFirstDisposable) {
      refuse_newer_field(m.field(), "the manifest");
    } else if (m.field() == kBuild) {
      is_own_build = m.bytes() == build_id();
    } else if (m.field() == kKernel && is_own_build) {
      model.kernels.insert(read_kernel(m.bytes()));
    } else {
      m.skip();
    }
  }
  if (!model.files.contains("")) fail_as_damaged("it holds no model");
  return model;
}

}  // namespace

bool is_saved_model(std::string_view bytes) {
  const std::string_view name = kMagic.substr(0, kMagic.find('\r'));
  return bytes.starts_with(name);
}

void write_saved_model(const SavedModel& model,
                       const std::function<void(std::string_view)>& append) {
  const std::string manifest = manifest_of(model);
  Header header{kVersion, kManifestStart + manifest.size() + Digest::kSize, manifest.size()};
  for (const auto& [location, bytes] : model.files) header.file_size += bytes.size;

  Digest digest;
  const auto add = [&](std::string_view bytes) {
    digest.add(bytes);
    append(bytes);
  };
  add(kMagic);
  add({reinterpret_cast<const char*>(&header), sizeof header});
  add(manifest);
  for (const auto& [location, bytes] : model.files) bytes.for_each_piece(add);
  append(digest.bytes());
}

SavedModel read_saved_model(const Bytes& bytes) {
  const Header header = read_header(bytes.view());
  Bytes rest = checked_part(bytes);
  take(rest, kManifestStart);
  const Bytes manifest = take(rest, header.manifest_size);
  return read_manifest(manifest.view(), rest);
}

void refuse_newer_field(uint32_t field, std::string_view message) {
  fail("the file needs a newer release, to read field {} of {}; upgrade graphkiln", field, message);
}

}  // namespace kiln::driver
