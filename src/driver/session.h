#pragma once

#include "driver/model.h"
#include "driver/state.h"

namespace kiln::driver {

// Runs of a model in which some outputs become inputs of the next. Where the plan can, such a
// tensor is updated in place. On a GPU it stays on the device.
// It serves one thread at a time, and the model must outlive it.
class Session {
 public:
  // `state` has the name of an input for that of each such output.
  Session(Model& model, const std::map<std::string, std::string>& state);

  const Ports& inputs() const { return model_.inputs(); }  // with the model's variables
  const Ports& outputs() const { return model_.outputs(); }
  bool is_state_input(size_t input) const { return link_of_input_[input].has_value(); }
  bool is_state_output(size_t output) const { return is_state_output_[output]; }

  // A state input may be absent, and then the state is used. The state outputs come back absent.
  Flattened<Tensor> run(const Flattened<Tensor>& given, const Location& location = {});

  std::vector<std::pair<std::string, Tensor>> state();  // copies on the host, by input name
  void reset();

 private:
  struct Link {
    size_t output;
    size_t input;
    std::optional<State> state;
    bool is_spoilt = false;       // by a failed run
    std::optional<Tensor> first;  // of a variable
  };
  class Step;

  void note_failures(Side array_side);

  Model& model_;
  std::vector<Link> links_;  // in the order of the inputs
  std::vector<std::optional<size_t>> link_of_input_;
  std::vector<bool> is_state_output_;
  gpu::Outcome last_step_;  // which fails if any before it does
};

}  // namespace kiln::driver
