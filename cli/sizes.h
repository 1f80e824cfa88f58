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
  // `settings` are NAME=N, each for a size of one of `inputs`.
  SymbolicSizes(const std::vector<graphkiln::Port>& inputs,
                const std::vector<std::string>& settings);

  void learn(const graphkiln::Port& input, const Sizes& sizes);

  // The sizes of `input`. A name that has no value yet takes its axis's default, and says so.
  Sizes resolve(const graphkiln::Port& input, const Sizes& defaults);

 private:
  std::map<std::string, int64_t> values_;
};

// Throws if the rank is unknown, since no input can be made then.
const std::vector<graphkiln::Dim>& shape_of(const graphkiln::Port& input);

}  // namespace kiln::cli
