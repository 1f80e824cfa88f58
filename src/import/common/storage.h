#pragma once

#include <functional>
#include <memory>

#include "import/common/model_files.h"
#include "import/common/stored_tensor.h"

// Large tensors stay in their files until a compilation packs them.
namespace kiln {

// A tensor whose elements lie in `bytes` as they do in memory. Any byte but 0 is a true Bool.
Tensor stored_dense(DType dtype, Sizes sizes, const Bytes& bytes);
// One that `decode` makes from all of `bytes`.
Tensor stored_encoded(DType dtype, Sizes sizes, const Bytes& bytes,
                      std::function<Tensor(std::string_view)> decode);

// The files of one model, while it is decoded.
class Storage {
 public:
  explicit Storage(std::shared_ptr<ModelFiles> files)
      : files_(std::move(files)), model_(files_->model().view()) {}
  ~Storage();  // releases the pages that decoding read
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  ModelFiles& files() const { return *files_; }
  std::string_view model() const { return model_; }

  Bytes inside(std::string_view part) const;  // of model()
  // Throws if the data file is missing, too short, or outside the model's folder.
  Bytes external(const std::string& location, int64_t offset, int64_t length);
  bool has_external() const { return has_external_; }  // whether any was asked for

 private:
  std::shared_ptr<ModelFiles> files_;
  std::string_view model_;
  bool has_external_ = false;
};

}  // namespace kiln
