#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/arrays.h"
#include "cli/open.h"
#include "graphkiln/model.h"

namespace kiln::cli {

// A compiled model and its inputs, after one run.
class Session {
 public:
  explicit Session(const Arguments& arguments);

  const ModelFile& file() const { return file_; }
  const graphkiln::Model& model() const { return model_; }
  const graphkiln::Values& inputs() const { return inputs_; }
  const Arrays& outputs() const { return outputs_; }

  // Runs `model` on the inputs, within the timeout.
  graphkiln::Values run(const graphkiln::Model& model) const;

  double compile_ms() const { return compile_ms_; }  // or that of loading
  double first_run_ms() const { return first_run_ms_; }
  void print_start_up() const;

  // The sorted milliseconds of `iterations` more runs, or else of up to `most` within `seconds`.
  std::vector<double> time_runs(std::optional<int> iterations, int most, double seconds) const;

 private:
  void tune(const std::string& path);
  void quantize();

  double compile_ms_ = 0;
  double first_run_ms_ = 0;
  bool first_run_compiled_ = false;
  std::optional<double> timeout_;
  ModelFile file_;
  graphkiln::Model model_;
  Arrays input_arrays_;
  graphkiln::Values inputs_;
  Arrays outputs_;
};

// The least of `sorted` that `percent` of them do not exceed.
double percentile(const std::vector<double>& sorted, int percent);
double mean(const std::vector<double>& values);

}  // namespace kiln::cli
