#include "import/common/model_files.h"

#include <algorithm>
#include <filesystem>

#include "base/download.h"
#include "base/error.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) {
    fail("cannot find {}: {}; keep the data file beside the model", path.string(), error.message());
  }
  return real;
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// A model must not be able to read its user's other files.
fs::path find_data_file(const fs::path& model, const fs::path& location) {
  if (location.is_absolute() || std::ranges::count(location, "..") > 0) {
    fail("the location must be a relative path that stays in the model's folder");
  }
  const fs::path folder = real_path(fs::absolute(model).parent_path());
  fs::path file = real_path(folder / location);
  // In a cache such as Hugging Face's, the model and its data are links into one other folder.
  if (!lies_in(file, folder) && file.parent_path() != real_path(model).parent_path()) {
    fail("this is a link that leaves the model's folder; put the file itself there");
  }
  return file;
}

}  // namespace

ModelFiles::ModelFiles(const std::string& path) : path_(path), contents_{{"", Bytes::open(path)}} {}

bool ModelFiles::has_data(const std::string& location) const {
  if (path_.empty() || is_kept_) return contents_.contains(location);
  std::error_code ignored;
  return fs::exists(fs::path(path_).parent_path() / location, ignored);
}

const Bytes& ModelFiles::data(const std::string& location) {
  if (const auto found = contents_.find(location); found != contents_.end()) return found->second;
  if (is_kept_) fail("it was not found when the model was compiled");
  if (path_.empty()) fail("a model given as bytes has no folder; compile it from its path");
  Bytes bytes = Bytes::open(find_data_file(path_, location));
  reject_failed_download(bytes.view());
  return contents_.emplace(location, std::move(bytes)).first->second;
}

bool ModelFiles::is_small() const {
  return std::ranges::all_of(contents_, [](auto& entry) { return entry.second.file->is_small(); });
}

void ModelFiles::prepare_to_keep() const {
  for (const auto& [location, bytes] : contents_) bytes.file->prepare_to_keep();
}

void ModelFiles::keep() {
  if (is_kept_) return;
  for (const auto& [location, bytes] : contents_) bytes.file->keep();
  is_kept_ = true;
}

void ModelFiles::distrust() const {
  for (const auto& [location, bytes] : contents_) bytes.file->distrust();
}

}  // namespace kiln
