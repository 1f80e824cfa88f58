#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "import/common/model_files.h"
#include "import/common/stored_tensor.h"

// Weights stay in their files until a compilation asks for them. It then has the only copy in
// memory, so each is freed as soon as it has been folded or packed.
namespace kiln {

// Makes a tensor that shares nothing with the bytes of its elements.
using Unpack = std::function<Tensor(std::string_view)>;

class StoredElements {
 public:
  StoredElements(Bytes bytes, Unpack unpack)
      : bytes_(std::move(bytes)), unpack_(std::move(unpack)) {}

  Tensor read() const;  // shares the last result, if that is still in use

 private:
  friend class Storage;

  Bytes bytes_;
  Unpack unpack_;
  std::string own_bytes_;
  mutable std::weak_ptr<const Tensor> last_;
};

// The files of one model, and the tensors that still lie in them.
class Storage {
 public:
  explicit Storage(std::shared_ptr<ModelFiles> files) : files_(std::move(files)) {}

  ModelFiles& files() const { return *files_; }
  Bytes inside(std::string_view view) const { return {view, files_->model().file}; }
  // Throws if the data file is missing, too short, or outside the model's folder.
  Bytes external(const std::string& location, int64_t offset, int64_t length);
  bool has_external() const { return has_external_; }  // whether any was asked for

  std::shared_ptr<const StoredElements> defer(Bytes bytes, Unpack unpack);

  // Copies the tensors that are still needed into memory, and lets go of the model's files.
  void detach();

 private:
  std::shared_ptr<ModelFiles> files_;
  std::vector<std::weak_ptr<StoredElements>> deferred_;
  bool has_external_ = false;
};

}  // namespace kiln
