#pragma once

#include "import/common/storage.h"
#include "import/tf/ports.h"

namespace kiln::tf {

// What a file holds. A plain graph has only a model.
struct Contents {
  proto::Model model;
  Signature signature;
  std::map<int, std::string> checkpoint_keys;  // by the node of each variable
};

// An empty `signature` stands for the default one.
Contents decode_saved_model(std::string_view bytes, const std::string& signature, Storage& storage);

}  // namespace kiln::tf
