#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln::cli {

// Which model, and how to compile it.
struct ModelArguments {
  std::string path;
  std::string target = "cpu";
  std::optional<int> threads;
  std::optional<std::string> max_isa;
  std::vector<std::string> input_shapes;  // NAME=1,3,height,width
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::string signature;
};

// What to run it on.
struct InputArguments {
  std::vector<std::string> files;  // [NAME=]FILE
  std::vector<std::string> sizes;  // NAME=N
  std::optional<double> scale;
  uint64_t seed = 0;
};

struct Arguments {
  ModelArguments model;
  InputArguments inputs;
  std::optional<int> iterations;
  bool exhaustive_tune = false;
  std::string output;
  int top = 5;
  std::string stage = "fuse";
  bool graphviz = false;
  bool markdown = false;
  std::optional<double> tolerance;
};

}  // namespace kiln::cli
