#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln::cli {

// The flags for sizes that migraphx-driver has. In each list, an @NAME is followed by its value.
struct DimArguments {
  std::optional<int64_t> batch;
  std::vector<std::string> input_dims;      // @NAME 1 3 224 224
  std::vector<std::string> dyn_input_dims;  // @NAME [{min:1, max:4}, 3, 224, 224]
  std::vector<std::string> dim_params;      // @NAME 4, or @NAME {min:1, max:4}
  std::string default_dyn_dim;              // {min:1, max:4}
};

// Which model, and how to compile it.
struct ModelArguments {
  std::string path;
  std::optional<std::string> target;
  std::optional<int> device;
  std::optional<std::string> precision;
  std::optional<int> threads;
  std::optional<int64_t> memory_limit;
  std::optional<std::string> max_isa;
  std::vector<std::string> input_shapes;  // NAME=1,3,height,width
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::string signature;
  DimArguments dims;
};

// What to run it on.
struct InputArguments {
  std::vector<std::string> files;  // [NAME=]FILE
  std::vector<std::string> sizes;  // NAME=N
  std::vector<std::string> zeros;  // the names of inputs to fill
  std::vector<std::string> ones;
  std::optional<double> scale;
  uint64_t seed = 0;
  bool may_generate = true;  // an input that is not given
};

struct QuantizeArguments {
  std::string folder;
  std::optional<std::string> estimator;
  std::optional<double> percentile;
  std::optional<double> max_error;
  std::vector<std::string> operators;
};

struct Arguments {
  ModelArguments model;
  InputArguments inputs;
  QuantizeArguments quantize;
  std::optional<int> iterations;
  std::optional<double> timeout;
  bool exhaustive_tune = false;
  bool int8 = false;
  bool all_kernels = false;
  std::string output;
  bool binary = false;
  std::string json;
  std::string trace;
  int top = 5;
  std::string stage = "fuse";
  bool graphviz = false;
  bool markdown = false;
  bool check = false;
  std::optional<double> tolerance;
  bool bisect = false;
};

}  // namespace kiln::cli
