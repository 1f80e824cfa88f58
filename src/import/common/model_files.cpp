#include "import/common/model_files.h"

#include <algorithm>
#include <filesystem>

#include "base/download.h"
#include "base/error.h"
#include "base/scratch_file.h"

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

Bytes map_file(const std::string& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  return {file->bytes(), file};
}

}  // namespace

void Bytes::release() const {
  if (file) file->release(view);
}

void Bytes::for_each_piece(const std::function<void(std::string_view)>& visit) const {
  constexpr size_t kPiece = 2 << 20;
  for (size_t start = 0; start < view.size(); start += kPiece) {
    const Bytes piece{view.substr(start, kPiece), file};
    visit(piece.view);
    piece.release();
  }
}

ModelFiles::ModelFiles(const std::string& path) : path_(path), contents_{{"", map_file(path)}} {}

bool ModelFiles::has_data(const std::string& location) const {
  if (path_.empty()) return contents_.contains(location);
  std::error_code ignored;
  return fs::exists(fs::path(path_).parent_path() / location, ignored);
}

const Bytes& ModelFiles::data(const std::string& location) {
  if (const auto found = contents_.find(location); found != contents_.end()) return found->second;
  if (path_.empty()) fail("a model given as bytes has no folder; compile it from its path");
  Bytes bytes = map_file(find_data_file(path_, location));
  reject_failed_download(bytes.view);
  return contents_.emplace(location, std::move(bytes)).first->second;
}

bool ModelFiles::is_small() const {
  size_t size = 0;
  for (const auto& [location, bytes] : contents_) size += bytes.view.size();
  return size <= 256 << 10;
}

std::shared_ptr<ModelFiles> ModelFiles::private_copy() const {
  auto copy = std::make_shared<ModelFiles>(Contents{});
  Bytes rest;
  if (is_small()) {
    for (const auto& [location, bytes] : contents_) copy->memory_ += bytes.view;
    rest.view = copy->memory_;
  } else {
    ScratchFile scratch;
    for (const auto& [location, bytes] : contents_) {
      bytes.for_each_piece([&](std::string_view piece) { scratch.append(piece); });
    }
    rest.file = scratch.map();
    rest.view = rest.file->bytes();
  }
  for (const auto& [location, bytes] : contents_) {
    copy->contents_[location] = {rest.view.substr(0, bytes.view.size()), rest.file};
    rest.view.remove_prefix(bytes.view.size());
  }
  return copy;
}

}  // namespace kiln
