#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphkiln/model.h"
#include "ir/type.h"

namespace kiln::cli {

// The values of a model's symbolic sizes in one run. A name keeps the first value that it gets.
class SymbolicSizes {
 public:
  // `settings` are NAME=N, each for a size of one of `inputs`. `wishes` yield to them and to files.
  SymbolicSizes(const std::vector<graphkiln::Port>& inputs,
                const std::vector<std::string>& settings, std::map<std::string, int64_t> wishes);

  void learn(const graphkiln::Port& input, const Sizes& sizes);

  // The sizes of `input`. A name that has no value yet takes its axis's default, and says so.
  Sizes resolve(const graphkiln::Port& input, const Sizes& defaults);

 private:
  std::map<std::string, int64_t> values_;
  std::map<std::string, int64_t> wishes_;
};

std::string type_text(const graphkiln::Port& port);  // f32[1, 3, height]
std::string quoted_names(const std::vector<graphkiln::Port>& ports);

// These throw if `inputs` have nothing of that name. The second's error starts with `flag`.
const graphkiln::Port& port_called(const std::vector<graphkiln::Port>& inputs,
                                   const std::string& name);
void check_size_name(const std::vector<graphkiln::Port>& inputs, const std::string& name,
                     const std::string& flag);

// Throws if the rank is unknown, since no input can be made then.
const std::vector<graphkiln::Dim>& shape_of(const graphkiln::Port& input);

}  // namespace kiln::cli
