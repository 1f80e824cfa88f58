#pragma once

#include <map>
#include <string>

#include "import/common/model_file.h"

namespace kiln {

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

  // These are ModelFile's, for each. Once they are kept, no further file is opened.
  bool is_small() const;
  void prepare_to_keep() const;
  void keep();
  void distrust() const;

 private:
  std::string path_;
  Contents contents_;
  bool is_kept_ = false;
};

}  // namespace kiln
