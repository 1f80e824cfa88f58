#pragma once

#include <memory>

#include "driver/int8/calibration.h"
#include "driver/ports.h"
#include "import/onnx/onnx.h"
#include "runtime/kernel_cache.h"
#include "runtime/target.h"
#include "targets/cpu/cpu.h"
#include "targets/gpu/device.h"

// The stages from a decoded model to a Plan. The graph is verified after each.
namespace kiln::driver {

enum class TargetKind : uint8_t { Cpu, Ref, OpenCl, Cuda, Gpu };
enum class Stage : uint8_t { Import, Simplify, Fuse };

struct Options {
  TargetKind target = TargetKind::Cpu;
  std::optional<int> device;  // by default, the target's best
  DType precision = DType::F32;

  int threads = 1;
  cpu::InstructionSet instruction_set = cpu::InstructionSet::Avx512;
  Tuning tuning;  // by default, what is remembered
  InputShapes input_shapes;
  Cut cut;
  onnx::CustomOperators custom_operators;
  std::optional<Calibration> calibration;
  std::shared_ptr<KernelCache> kernels = std::make_shared<KernelCache>();
};

// It opens the device, if there is one, and borrows the kernel cache.
std::unique_ptr<Target> make_target(const Options& options);

gpu::Device* device_of(const Options& options);  // null for a target that has none

struct Imported {
  std::unique_ptr<Graph> graph;
  Structures output_structures;
};

// Records in `guards` what the graph takes for granted. It may throw NeedsRun.
// Its seeded operators continue `streams`, and by default start as those of a new model do.
Imported import_graph(const Source& source, const Ports& inputs, const Structures& structures,
                      Guards& guards, const RandomStreams& streams = {});

// The same for one run's inputs. It replaces `guards`, and also gives that run's sizes.
std::pair<Imported, Bindings> import_for(const Source& source, const Ports& inputs,
                                         const Flattened<Tensor>& example, Guards& guards,
                                         const RandomStreams& streams = {});

// Does nothing without a calibration.
void quantise_as_calibrated(Graph& graph, const Options& options);

void run_passes(Graph& graph, const Passes& passes);

// The last two, and then the target's compile().
std::unique_ptr<Plan> make_plan(std::unique_ptr<Graph> imported, const Options& options,
                                Target& target);

}  // namespace kiln::driver
