#pragma once

#include <string>
#include <vector>

#include "graphkiln/model.h"
#include "import/onnx/description.h"

// What the Python package needs beyond the public API. Like debug.h, this is exported but not
// installed.
namespace graphkiln::debug {

// These refuse a model of another format.
GRAPHKILN_API kiln::onnx::Description describe_onnx(const std::string& path);
GRAPHKILN_API kiln::onnx::Description describe_onnx(std::span<const std::byte> bytes);

// Compiles the source of `model`, as it was then, with other inputs.
GRAPHKILN_API Model with_inputs(const Model& model, std::vector<std::string> inputs);

struct TimedStep {
  std::string kernel;
  std::vector<std::string> source_nodes;
  double seconds;
};

// Model::run(), which also lists its steps.
GRAPHKILN_API Values run_timed(const Model& model, const Values& inputs, const Values& out,
                               const RunOptions& options, std::vector<TimedStep>& steps);

// The targets and numbers of the GPUs that a provider stands for, refused or not.
GRAPHKILN_API std::vector<std::pair<std::string, int>> provider_gpus();
// Why one of those is refused, or else nothing. It throws only if its self-test is interrupted.
GRAPHKILN_API std::string refusal_of(const std::string& target, int number);

// The number of the device that `target` chooses, if that is one of CUDA's.
GRAPHKILN_API std::optional<int> cuda_device_of(const std::string& target);

// Copies between the host and a GPU, which `target` and `device` name as in Options. Each is
// complete when it returns. A model on an OpenCL device takes such tensors as one on CUDA does.
GRAPHKILN_API Tensor to_device(const Tensor& on_host, const std::string& target,
                               std::optional<int> device);
GRAPHKILN_API Tensor to_host(const Tensor& on_device);
GRAPHKILN_API void overwrite(const Tensor& on_device, const Tensor& on_host);
GRAPHKILN_API bool is_on_device(const Tensor& tensor);
GRAPHKILN_API Tensor reshaped(const Tensor& tensor, std::vector<int64_t> shape);  // shares it

// Waits for all work on a CUDA device, on any stream.
GRAPHKILN_API void synchronize_cuda(int device);

}  // namespace graphkiln::debug
