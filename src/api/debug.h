#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/bisect.h"
#include "driver/pipeline.h"
#include "driver/tuning.h"
#include "graphkiln/model.h"
#include "import/onnx/onnx.h"

// What the program's debugging commands need beyond the public API. The library exports it, but
// this header is not installed, and may change with any commit.
namespace graphkiln::debug {

enum class Notation : uint8_t { Text, Graphviz };

// Makes the inputs of a run, for a model that cannot be imported without one.
using MakeExample = std::function<Values(const std::vector<Port>& inputs)>;

GRAPHKILN_API std::string read(const std::string& path, const Options& options,
                               kiln::driver::Stage stage, Notation notation,
                               const MakeExample& make_example);

GRAPHKILN_API bool is_saved_model(const std::string& path);

// The inputs that compiling would give, without the cost of that.
GRAPHKILN_API std::vector<Port> declared_inputs(const std::string& path, const Options& options);

// Times the variants of each layer on one run's inputs, and remembers the winners.
GRAPHKILN_API kiln::driver::TuningSummary tune(const std::string& path, const Options& options,
                                               const Values& inputs);

// Throws what quantize_int8() would for this sample, but under `label`.
GRAPHKILN_API void check_sample(const Model& model, const Values& sample, const std::string& label);

// Runs the model, and adds the cost of each step to `profile`.
GRAPHKILN_API void profile(const Model& model, const Values& inputs, kiln::Profile& profile);

// The first rewrite or kernel with which the model's results cease to agree with ref's.
GRAPHKILN_API std::optional<std::string> bisect(const Model& model, const Values& inputs,
                                                const kiln::driver::Agree& agree);

GRAPHKILN_API std::vector<kiln::onnx::OperatorInfo> onnx_operators();
GRAPHKILN_API std::vector<std::string> tensorflow_operators();
GRAPHKILN_API std::vector<std::string> tflite_operators();

}  // namespace graphkiln::debug
