#pragma once

#include "cli/arguments.h"
#include "graphkiln/model.h"

namespace kiln::cli {

// A model's file, with the flags that say how to compile it or, if it is a saved model, to load it.
class ModelFile {
 public:
  explicit ModelFile(const ModelArguments& arguments);

  bool is_saved() const { return !options_; }
  const graphkiln::Options& options() const;  // which a saved model does not take

  graphkiln::Model open() const;
  graphkiln::Model open_on_ref() const;

 private:
  std::string path_;
  std::optional<graphkiln::Options> options_;
  graphkiln::LoadOptions load_options_;
};

// The program loads a saved model under no other name.
bool has_saved_model_suffix(std::string_view path);

// Does nothing without a path.
void save_model(const graphkiln::Model& model, const std::string& path);

}  // namespace kiln::cli
