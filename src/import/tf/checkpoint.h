#pragma once

#include "import/common/storage.h"
#include "import/tf/proto.h"
#include "import/tf/tf.h"

namespace kiln::tf {

// The tensors in the folder "variables" of a SavedModel.
class Checkpoint {
 public:
  Checkpoint(Storage& storage, Checksums checksums);

  StoredTensor tensor(const std::string& key) const;

 private:
  Storage& storage_;
  Checksums checksums_;
  std::map<std::string, std::string> entries_;  // each a BundleEntryProto
  int64_t shard_count_ = 1;
};

}  // namespace kiln::tf
