#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/arrays.h"
#include "graphkiln/model.h"

namespace kiln::cli {

graphkiln::Options to_options(const ModelArguments& arguments);
std::string type_text(const graphkiln::Port& port);  // f32[1, 3, height]

// A compiled model and its inputs, after one run.
class Session {
 public:
  explicit Session(const Arguments& arguments);

  const graphkiln::Model& model() const { return model_; }
  const graphkiln::Values& inputs() const { return inputs_; }
  const Arrays& outputs() const { return outputs_; }

  void print_start_up() const;

  // The sorted milliseconds of `iterations` more runs, or else of up to `most` within `seconds`.
  std::vector<double> time_runs(std::optional<int> iterations, int most, double seconds) const;

 private:
  double compile_ms_ = 0;
  double first_run_ms_ = 0;
  bool first_run_compiled_ = false;
  graphkiln::Model model_;
  Arrays input_arrays_;
  graphkiln::Values inputs_;
  Arrays outputs_;
};

// The least of `sorted` that `percent` of them do not exceed.
double percentile(const std::vector<double>& sorted, int percent);

}  // namespace kiln::cli
