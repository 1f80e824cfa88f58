#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/mapped_file.h"

namespace kiln {

struct Bytes {
  std::string_view view;
  std::shared_ptr<const MappedFile> file;  // null for bytes that lie in memory

  void release() const;  // takes a file's pages out of memory, until they are read again
  // Visits all the bytes in order, with only a little of a file in memory at a time.
  void for_each_piece(const std::function<void(std::string_view)>& visit) const;
};

// A model's own file, and the files of data that it has asked for so far.
class ModelFiles {
 public:
  // By their paths from the model's folder. That of the model itself is empty.
  using Contents = std::map<std::string, Bytes>;

  explicit ModelFiles(const std::string& path);
  explicit ModelFiles(Contents contents) : contents_(std::move(contents)) {}  // with no folder
  ModelFiles(const ModelFiles&) = delete;
  ModelFiles& operator=(const ModelFiles&) = delete;

  const Contents& contents() const { return contents_; }
  const Bytes& model() const { return contents_.at(""); }
  bool has_data(const std::string& location) const;
  // Throws if the file is missing, outside the model's folder, or a failed download.
  const Bytes& data(const std::string& location);

  bool is_small() const;
  // A copy that nobody else can change. Unless it is small it goes to a ScratchFile, and may throw.
  std::shared_ptr<ModelFiles> private_copy() const;

 private:
  std::string path_;
  Contents contents_;
  std::string memory_;  // what a small copy's contents point into
};

}  // namespace kiln
