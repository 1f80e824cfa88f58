#pragma once

#include <functional>
#include <unordered_map>

#include "driver/pipeline.h"
#include "driver/specialisations.h"

namespace kiln::driver {

// Runs an edited graph of a model, compiling it again for any inputs that need that.
class Trial {
 public:
  // Changes an imported graph, and may return names for the outputs that it has then.
  using Edit = std::function<std::vector<std::string>(Graph&)>;

  struct Results {
    Tensors tensors;
    std::vector<std::string> names;
    Structures structures;  // of the outputs before the edit
  };

  // It borrows its arguments.
  Trial(const Source& source, const Ports& inputs, const Options& options, Edit edit)
      : source_(source),
        inputs_(inputs),
        options_(options),
        edit_(std::move(edit)),
        target_(make_target(options)) {}

  Results run(const Flattened<Tensor>& inputs);

 private:
  Match specialise(const Flattened<Tensor>& inputs);

  const Source& source_;
  const Ports& inputs_;
  const Options& options_;
  Edit edit_;
  std::unique_ptr<Target> target_;
  Specialisations specialisations_;
  RandomStreams random_streams_;
  std::unordered_map<const Specialisation*, std::vector<std::string>> names_;
};

}  // namespace kiln::driver
