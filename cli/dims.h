#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "graphkiln/model.h"

namespace kiln::cli {

// What migraphx-driver's flags for sizes ask for. They fix sizes when a model is compiled, and
// choose, for a run, those that still vary.
class DimFlags {
 public:
  explicit DimFlags(const DimArguments& arguments);

  bool empty() const;

  // Adds to `options` the shapes to compile for, given the inputs that the model declares.
  void apply(const std::vector<graphkiln::Port>& declared, graphkiln::Options& options) const;

  // Values for the symbolic sizes of a compiled model's inputs.
  std::map<std::string, int64_t> run_sizes(const std::vector<graphkiln::Port>& inputs) const;

  struct Range {
    int64_t least;
    int64_t most;

    bool is_fixed() const { return least == most; }
  };
  using Ranges = std::map<std::string, std::vector<Range>>;  // by the name after an @

 private:
  const std::vector<Range>* shape_for(const std::string& input, bool of_run) const;
  std::optional<Range> range_for(const std::string& size) const;

  std::optional<int64_t> batch_;
  Ranges fixed_;
  Ranges dynamic_;
  Ranges params_;
  std::optional<Range> default_;
};

}  // namespace kiln::cli
