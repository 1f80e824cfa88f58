#include "cli/npz.h"

#include <zip.h>

#include <array>
#include <list>
#include <memory>

#include "base/error.h"
#include "cli/npy.h"

namespace kiln::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::string& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  // A zip archive's directory is at its end.
  if (code == ZIP_ER_NOZIP) fail("cannot open it as a .npz file: it is damaged or cut short");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("cannot open it as a .npz file: {}", reason);
}

std::string read_member(zip_t* archive, int64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, index, 0),
                                                                zip_fclose);
  if (!file) fail("{}", zip_strerror(archive));
  // Reading to the end is what checks the member's checksum.
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const int64_t count = zip_fread(file.get(), block.data(), block.size())) {
    if (count < 0) fail("{}", zip_file_strerror(file.get()));
    bytes.append(block.data(), count);
  }
  return bytes;
}

// The archive reads `bytes` only when it is closed.
bool add_member(zip_t* archive, const std::string& name, const std::string& bytes) {
  zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
  if (source == nullptr) return false;
  const int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_OVERWRITE);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

}  // namespace

bool is_npz(std::string_view bytes) { return bytes.starts_with("PK"); }

Arrays read_npz(const std::string& path) {
  const Archive archive = open_archive(path, ZIP_RDONLY);
  Arrays arrays;
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* member = zip_get_name(archive.get(), index, 0);
    if (member == nullptr) fail("{}", zip_strerror(archive.get()));
    std::string name = member;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    Elements elements = with_context([&] { return format("array \"{}\"", name); },
                                     [&] { return decode_npy(read_member(archive.get(), index)); });
    arrays.push_back({std::move(name), std::move(elements)});
  }
  return arrays;
}

void write_npz(const std::string& path, const Arrays& arrays) {
  std::list<std::string> members;
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
  for (const auto& [name, elements, in_sequence] : arrays) {
    const std::string& bytes = members.emplace_back(encode_npy(elements));
    if (!add_member(archive.get(), name + std::string(kSuffix), bytes)) {
      fail("cannot write array \"{}\": {}", name, zip_strerror(archive.get()));
    }
  }
  if (zip_close(archive.get()) != 0) fail("cannot write the file: {}", zip_strerror(archive.get()));
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();
}

}  // namespace kiln::cli
