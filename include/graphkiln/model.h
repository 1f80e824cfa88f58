#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graphkiln/graph.h"
#include "graphkiln/value.h"

namespace graphkiln {

// An integer stands for the real number (integer - zero_point) * scale.
struct PortQuantization {
  double scale;
  int64_t zero_point;
};

// An input or output of a model. What only a run can tell is left empty. The element type
// and shape of a sequence are those of each of its tensors, and those of a map are those of its
// values.
struct Port {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dim>> shape;
  bool is_sequence = false;
  bool is_optional = false;
  std::optional<DType> key_dtype;                // only a map has one
  std::optional<PortQuantization> quantization;  // if the model declares it, as a .tflite file does
};

struct Options {
  // Or "cuda", "opencl", "gpu" (the best of those), or "ref", the slow oracle for the others.
  std::string target = "cpu";
  std::optional<int> threads;     // by default, physical cores within the affinity mask and quota
  std::string precision = "f32";  // "bf16", "f16": permission to compute in less
  std::map<std::string, std::vector<Dim>> input_shapes;  // in place of the declared ones
  // Tensor names at which to cut the graph. Empty lists stand for the model's own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<std::string> max_isa;  // on x86: at most "sse4", "avx2" or "avx512"
  std::string signature;               // of a SavedModel or a .tflite file; empty for its default
  // A number from devices(); with "gpu", it counts the GPUs there from 0. By default, the best.
  std::optional<int> device;
  // The most bytes of the host's memory that its weights and the tensors of its runs may take at
  // once. By default, what the machine or the cgroup has.
  std::optional<int64_t> memory_limit;
  std::vector<CustomOp> custom_ops;
};

// Where a saved model is to run. What is left empty stays as it was given to compile(), except that
// another target starts from its default device. All other options are part of the model.
struct LoadOptions {
  std::optional<std::string> target;
  std::optional<int> device;
  std::optional<int> threads;
  std::optional<int64_t> memory_limit;
  std::vector<CustomOp> custom_ops;  // which are not saved
};

struct RunOptions {
  // These two end a run early, between its steps, with an Error.
  std::optional<double> timeout;  // in seconds
  // Asked on the run's thread, at most ten times a second. It must not throw.
  std::function<bool()> should_stop;
  // For a run on CUDA arrays: the cudaStream_t on which its work goes, where null is the default
  // stream. The run then does not wait for the device. Without one, it uses the default stream, and
  // returns when it has read its inputs and filled its buffers.
  std::optional<void*> stream;
};

class Session;

// A compiled model. It is a handle: copies share it. Any number of threads may use it at once.
class GRAPHKILN_API Model {
 public:
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  // Takes every input, in any order; an optional that is left out is absent. Gives new, writable
  // values, in the order of outputs().
  Values run(const Values& inputs) const;
  // The same, but the outputs that `out` names are written into its tensors. Each must be writable,
  // have its output's type and shape, and overlap neither an input nor another of them. What they
  // hold after a failed run is unspecified.
  Values run(const Values& inputs, const Values& out, const RunOptions& options = {}) const;

  // Waits for its runs on CUDA arrays, and throws if one has failed since it returned.
  void synchronize() const;

  // `state` has, for the name of each output that is to stay in the session, that of the input
  // which it becomes. A model's own variables stay there too. Sessions share the model's weights.
  Session session(const std::map<std::string, std::string>& state = {}) const;

  // How often it has been compiled or specialised: 0 while that waits for the first run.
  int64_t compile_count() const;

  // That of its convolutions and products: the "bf16", "f16" or "i16" that serves the options'
  // permission on this machine, and otherwise "f32".
  std::string_view precision() const;

  // Writes all that load() needs into one file, which is replaced whole or not at all.
  void save(const std::string& path) const;
  std::vector<std::byte> to_bytes() const;  // the contents of that file

 private:
  friend struct detail::Access;
  struct Impl;

  explicit Model(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

// The format is told by content. The model keeps no hold on the file or the bytes.
GRAPHKILN_API Model compile(const std::string& path, const Options& options = {});
GRAPHKILN_API Model compile(std::span<const std::byte> bytes, const Options& options = {});
GRAPHKILN_API Model compile(const Graph& graph, const Options& options = {});

// Takes what Model::save() or to_bytes() made. That holds machine code, so load only what you would
// trust as a program. The model keeps no hold on the file or the bytes.
GRAPHKILN_API Model load(const std::string& path, const LoadOptions& options = {});
GRAPHKILN_API Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});

GRAPHKILN_API std::string_view version();  // "0.1.0"

}  // namespace graphkiln
