#pragma once

#include <memory>

#include "driver/int8/calibration.h"
#include "driver/ports.h"
#include "runtime/kernel_cache.h"
#include "runtime/plan.h"
#include "targets/cpu/cpu.h"
#include "targets/gpu/device.h"

// The stages from a decoded model to a Plan. The graph is verified after each.
namespace kiln::driver {

enum class Target : uint8_t { Cpu, Ref, OpenCl, Cuda, Gpu };
enum class Stage : uint8_t { Import, Simplify, Fuse };

struct Options {
  Target target = Target::Cpu;
  std::optional<int> device;  // by default, the target's best
  DType precision = DType::F32;
  bool emulates_bf16 = false;  // on the CPU, whatever `precision` is
  int threads = 1;
  cpu::InstructionSet instruction_set = cpu::InstructionSet::Avx512;
  cpu::Tuning tuning;  // by default, what is remembered
  InputShapes input_shapes;
  Cut cut;
  std::optional<Calibration> calibration;
  std::shared_ptr<KernelCache> kernels = std::make_shared<KernelCache>();
};

// The precision that `options` permit if their target gains by it here, and otherwise F32.
DType real_precision(const Options& options);

gpu::Device* device_of(const Options& options);  // null for a target that has none

struct Imported {
  std::unique_ptr<Graph> graph;
  Forms output_forms;
};

// Records in `facts` what the graph takes for granted. It may throw NeedsRun.
// Its seeded operators continue `streams`, and by default start as those of a new model do.
Imported import_graph(const Source& source, const Ports& inputs, const Forms& forms, Facts& facts,
                      const RandomStreams& streams = {});

// The same for one run's inputs. It replaces `facts`, and also gives that run's sizes.
std::pair<Imported, Bindings> import_for(const Source& source, const Ports& inputs,
                                         const Flat<Tensor>& example, Facts& facts,
                                         const RandomStreams& streams = {});

// Does nothing without a calibration.
void quantise_as_calibrated(Graph& graph, const Options& options);

// Takes an imported graph through its target's stages, up to and including `last`.
void optimise(Graph& graph, const Options& options, Stage last);

// For any target but `ref`.
std::unique_ptr<Plan> generate(std::unique_ptr<Graph> fused, const Options& options);

// The last three in turn, or for `ref` just the first.
std::unique_ptr<Plan> make_plan(std::unique_ptr<Graph> imported, const Options& options);

}  // namespace kiln::driver
